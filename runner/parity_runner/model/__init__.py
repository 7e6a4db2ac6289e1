"""The vocabulary of an experiment: requests, waves, outputs, evidence and verdicts."""
