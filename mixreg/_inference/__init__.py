"""Standard errors, tests and resampling."""
