"""`parity check`: turns the address of a running server into an experiment that suits it."""
