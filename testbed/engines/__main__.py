"""Installs an engine and runs it on loopback until it is stopped. Other flags go to the engine."""

import argparse
import os

from testbed import engines
from testbed.errors import exit_with


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m testbed.engines", description=__doc__, allow_abbrev=False)
    parser.add_argument("engine", choices=engines.names())
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--layers", type=int, metavar="N", help="keep only N of the model's layers")
    options, flags = parser.parse_known_args()
    launch = engines.find(options.engine).launch(options.layers).adding(*flags).on(options.port)
    os.execve(launch.command[0], launch.command, {**os.environ, **launch.env})


if __name__ == "__main__":
    exit_with(main)
