"""Rows in a Dask DataFrame, which stay on its workers. Dask loads only when one is given."""
