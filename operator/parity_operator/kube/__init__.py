"""Controller plumbing that knows nothing of experiments: API calls, leader election, the work queue, probes."""
