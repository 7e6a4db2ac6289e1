"""Workloads turn their settings into waves. Outside this package, only the spec's fields name one."""
