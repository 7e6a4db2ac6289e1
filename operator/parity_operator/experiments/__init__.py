"""The decision for a ParityExperiment: its steps, its pods and Jobs, and the queue for nodes."""
