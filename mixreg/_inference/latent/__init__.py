"""What the components say of the responses, and of variables outside the model."""
