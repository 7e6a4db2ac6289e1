"""What an engine can do, as workloads and specs ask for it."""

from typing import Literal

Capability = Literal["token IDs", "prompt log-probs", "a seed"]


CacheMode = Literal["Disabled", "Salt", "Reset"]

Feature = Literal["batching", "cache hits", "speculation", "shared steps", "split prefill", "preemption"]
"""A part of an engine that only some loads exercise."""
