"""What the pure decisions about experiments, runs and schedules share."""
