"""What the Gaussian and Student families share: covariances, and the kernels that use them."""
