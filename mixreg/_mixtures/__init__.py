"""Mixtures of distributions in NumPy, one for each row, and what is read from them."""
