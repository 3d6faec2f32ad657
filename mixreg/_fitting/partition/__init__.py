"""Gates that differ between the cells of a partition."""
