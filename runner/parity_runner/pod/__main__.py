"""A Job's entry point. It exits 0 whenever it could report, whatever it found: the operator owns retries."""

from importlib import import_module

from parity_runner.base.program import run_program

# As PID 1 it gets no SIGTERM until it has a handler, so the imports, which take seconds, come after that.
run_program(lambda: int(import_module("parity_runner.pod.job").main()))
