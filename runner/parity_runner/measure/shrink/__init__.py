"""Reduces a failing wave to the fewest and shortest requests that still differ. Nothing here is a finding."""
