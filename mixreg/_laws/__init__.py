"""Mixtures at given rows, in NumPy and in the user's units: densities, quantiles and draws."""
