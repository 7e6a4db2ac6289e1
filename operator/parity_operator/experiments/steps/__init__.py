"""One pure function per step. Each takes an experiment's state and returns it, waiting or in another step."""
