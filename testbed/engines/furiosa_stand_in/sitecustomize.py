"""Runs before furiosa-llm's command, and gives its server the stand-in for the class that opens the NPU."""

import furiosa_llm.server.models
from stand_in.engine import StandInLlm  # type: ignore[import-not-found]

furiosa_llm.server.models.LLM = StandInLlm
