"""Mergeable states: a table's terms, gathered from part of the data and finished later."""
