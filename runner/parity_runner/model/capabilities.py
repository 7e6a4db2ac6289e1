"""What an engine can do, as workloads and specs ask for it."""

from typing import Literal

Capability = Literal["token IDs", "prompt log-probs", "a seed"]


CacheMode = Literal["Disabled", "Salt", "Reset"]
