"""Measures an LLM server against itself and seals the evidence. Needs no cluster."""

__version__ = "0.1.0"
