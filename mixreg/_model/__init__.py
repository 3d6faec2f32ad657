"""What a model is: its specification, its rows, and where its parameters lie."""
