"""One pure function per step. Each takes a Run and gives it back, waiting or moved on to another step."""
