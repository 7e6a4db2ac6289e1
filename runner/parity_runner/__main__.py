"""`python -m parity_runner` is the `parity` command."""

from parity_runner.cli import main

main()
