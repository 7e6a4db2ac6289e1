"""Builders of specs, and the means to run `parity` as a user would and to see what it did."""
