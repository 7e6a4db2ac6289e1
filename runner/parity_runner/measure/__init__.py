"""Measures one block against a running server. Local runs and the operator's Jobs share this code."""
