"""Seals a bundle under its hashes, and verifies one."""
