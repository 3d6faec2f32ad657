"""Checks of arguments, warnings and workers, which every layer may use."""
