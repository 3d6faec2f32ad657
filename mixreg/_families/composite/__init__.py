"""Models of several laws: one for each response, or for each component."""
