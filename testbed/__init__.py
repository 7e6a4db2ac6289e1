"""What development and tests run against: real programs, a real model, container images and a
Kubernetes cluster, all installed on first use. Nothing here ships with the product."""
