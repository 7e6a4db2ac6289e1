"""Findings, with one module for each family of reasons."""
