"""Components with a continuous SciPy distribution, of which little is taken on trust."""
