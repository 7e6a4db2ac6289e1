"""The speed goals, measured. `make bench` runs them all; none is a test."""
