"""Runs ParityExperiments on Kubernetes, alone or on a ParitySchedule."""
