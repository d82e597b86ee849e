"""Evaluating files one at a time: incrementally, beyond memory, and on Dask."""
