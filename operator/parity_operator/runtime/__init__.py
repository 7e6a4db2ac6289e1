"""Feeds the decisions from a cache of the cluster, and carries them out."""
