"""Runs an experiment on this machine, with each block's server as a child process."""
