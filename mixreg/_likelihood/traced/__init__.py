"""The fast path of laws without kernels of their own: their NumPy code, traced and compiled."""
