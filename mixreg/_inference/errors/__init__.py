"""The covariance of the estimates, intervals and Wald tests."""
