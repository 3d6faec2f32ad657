"""From one set of rows to the best sound optimum for each K."""
