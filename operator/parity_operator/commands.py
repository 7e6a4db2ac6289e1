"""Adds the commands that need a cluster to `parity`. Nothing heavy is imported until one of them runs."""

from argparse import ArgumentParser, _SubParsersAction


def register(commands: "_SubParsersAction[ArgumentParser]") -> None:
    about = "run the operator; the Helm chart does this, with its settings in PARITY_SETTINGS"
    commands.add_parser("operator", help=about, description=about).set_defaults(module="parity_operator.main")
