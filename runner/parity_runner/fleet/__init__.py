"""Compares bundles with each other and with a baseline. `parity compare` and a run's roll-up share this code."""
