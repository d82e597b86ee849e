"""Drift: a reference's bins, the counts of rows in them, and the reference's file."""
