"""The decision for a ParityRun: one experiment on each node or device of a fleet, and then their roll-up."""
