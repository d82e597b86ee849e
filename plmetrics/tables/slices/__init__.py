"""Finding slices: the conditions on offer, a search of half the rows, and a test on the other half."""
