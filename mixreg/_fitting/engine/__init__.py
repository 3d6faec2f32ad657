"""Rows in tiles, the optimiser that climbs on their sums, and the rule against collapse."""
