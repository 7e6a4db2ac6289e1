"""Generates the CRDs, the dashboards, the alert rules and the reference tables. Not installed with the package."""
