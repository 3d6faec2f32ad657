"""What a model is, where its parameters lie, and the compiled pass and steps for any family."""
