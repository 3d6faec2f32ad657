"""What is taken from the log-likelihood in the objective. The criteria ignore it."""
