"""Refits on resampled, simulated or held-out rows."""
