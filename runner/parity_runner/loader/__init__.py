"""Reads a spec and its datasets from files, as people save them."""
