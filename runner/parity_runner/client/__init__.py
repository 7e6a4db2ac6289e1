"""Sends waves to a server over HTTP, and turns its replies into outputs."""
