"""Dask and Legate."""
