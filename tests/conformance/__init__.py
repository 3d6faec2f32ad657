"""One list of properties, which every model that the registries can make must have."""
