"""Effects that the rows of a unit share, which are integrated out exactly or by quadrature."""
