"""Reads a spec and its datasets from files, in the encodings and dialects that people use."""
