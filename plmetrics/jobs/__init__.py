"""Whole tasks, from file to result."""
