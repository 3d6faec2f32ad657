"""Densities and fits as the package holds them."""
