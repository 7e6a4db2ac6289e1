"""The ParityExperiment resource as typed values. The CRD and the spec reference are generated from them."""
