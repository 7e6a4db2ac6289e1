"""Sends a bundle's failing waves again, and says how often they reproduce."""
