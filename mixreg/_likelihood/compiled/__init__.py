"""The compiled pass over the rows and the steps uphill, for any family."""
