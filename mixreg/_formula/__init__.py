"""From a frame and formulas to checked numeric designs, and back to names."""
