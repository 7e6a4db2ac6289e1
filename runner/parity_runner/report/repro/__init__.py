"""Turns a shrunk wave into what an engine's maintainers need: a script and a bug report."""
