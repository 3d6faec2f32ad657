"""The criteria that compare fits."""
