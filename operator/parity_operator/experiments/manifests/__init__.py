"""The manifests of an experiment's server pods and Jobs."""
