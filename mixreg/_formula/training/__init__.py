"""The training rows, and the designs learnt on them."""
