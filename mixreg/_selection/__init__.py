"""Collections of models, and the criteria that choose among them."""
