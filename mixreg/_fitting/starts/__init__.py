"""Starting points, and the halving that thins them out."""
