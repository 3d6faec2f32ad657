"""The choice among many terms."""
