"""Workloads turn their settings into waves. Nothing outside this package knows one by name."""
