"""Laws that are made from any other: censored, truncated, or with random effects."""
