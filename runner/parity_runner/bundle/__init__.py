"""Stores an experiment's evidence, seals it under hashes, and verifies it."""
