"""The Kubernetes kinds that the operator handles: their statuses, their CRDs, and the operator's settings."""
