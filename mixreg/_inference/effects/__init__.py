"""What a paper reads from a fit: predictions, effects, classes and tests of terms."""
