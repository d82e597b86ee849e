"""Array routines in NumPy alone. Groups arrive as consecutive segments of flat arrays."""
