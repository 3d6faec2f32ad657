"""What a formula may say, and the evaluation of its terms."""
