"""Array routines in NumPy alone. Groups arrive as consecutive stretches of flat arrays."""
