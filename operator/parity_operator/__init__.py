"""Runs ParityExperiments on Kubernetes."""
