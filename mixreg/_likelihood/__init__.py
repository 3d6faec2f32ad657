"""The compiled pass over the rows, and the optimiser that reads its sums."""
