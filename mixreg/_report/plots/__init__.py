"""Plots. Matplotlib loads when the first is drawn."""
