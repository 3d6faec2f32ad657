"""What a model is, and where its parameters lie."""
