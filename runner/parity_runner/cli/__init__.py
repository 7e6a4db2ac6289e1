"""The `parity` command. Each subcommand imports what it needs only when it runs, so that help is quick."""

import argparse
import os
import sys
from importlib import import_module
from importlib.metadata import entry_points
from typing import NoReturn, TypeAlias

from parity_runner import __version__
from parity_runner.base.program import for_the_user, run_program
from parity_runner.client.waiting import WAIT_LISTENER

_EXIT_STATUSES = "exit status: 0 Pass, 1 Fail, 2 bad input, 3 Inconclusive, 4 could not run"
_FORMATS = ("table", "markdown", "junit", "csv", "html")
_SUBJECTS = {
    "url": "a running server's address, like http://localhost:8000",
    "file": "the resource's YAML, or - for standard input",
    "bundle": "a directory or URL",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(for_the_user(message))


_Commands: TypeAlias = "argparse._SubParsersAction[_Parser]"


def main() -> NoReturn:
    run_program(_command)


def complete_for_kubectl() -> NoReturn:
    """kubectl runs this with the words after `kubectl parity`, of which the last is being typed."""
    from parity_runner.cli.completion import answer_kubectl

    *before, word = sys.argv[1:] or [""]
    run_program(lambda: answer_kubectl(_parser(), _command_first(before), word))


def _command() -> int:
    parser = _parser()
    if "_ARGCOMPLETE" in os.environ:
        from parity_runner.cli.completion import answer_the_shell

        answer_the_shell(parser)
    arguments, rest = parser.parse_known_args(_command_first(sys.argv[1:]))
    if "other_urls" in arguments and not any(word.startswith("-") for word in rest):
        # argparse ends a list at the first flag, and people put each server's flags after its URL.
        arguments.other_urls = [*arguments.other_urls, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    WAIT_LISTENER.set(lambda line: print(for_the_user(line), file=sys.stderr))
    status: int = import_module(arguments.module).command(arguments)
    return status


def _command_first(words: list[str]) -> list[str]:
    """People write `kubectl parity -n x status`, as kubectl's own commands allow."""
    at = 0
    while words[at:] and words[at].partition("=")[0] in ("-n", "--namespace", "--context", "--kubeconfig"):
        at += 1 if "=" in words[at] else 2
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]


def _add_command(
    commands: _Commands, name: str, summary: str, subject: str, epilog: str | None = None
) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
    command.add_argument(subject, metavar=subject.upper(), help=_SUBJECTS[subject])
    command.add_argument("--json", action="store_true", help="print only the result, as JSON")
    command.set_defaults(module=f"parity_runner.cli.{name}")
    return command


def _add_verbose(command: argparse.ArgumentParser) -> None:
    command.add_argument("-v", "--verbose", action="store_true", help="show every cell, timing and finding too")


def _add_server_flags(command: argparse.ArgumentParser, advice: str | None = None) -> None:
    command.add_argument("--print-spec", action="store_true", help="print the experiment in place of running it")
    command.add_argument(
        "--allow-rounding",
        action="store_true",
        help="let a server differ from itself where that is shown to be rounding",
    )
    server = command.add_argument_group("servers", advice)
    for flag, meaning in (
        ("--engine", "the server's wire protocol, as in a spec (default: detected)"),
        ("--model", "the model to name in requests (default: the server's first, or its loaded one)"),
        ("--api-key-env", "the environment variable that holds the server's key"),
    ):
        server.add_argument(flag, action="append", metavar="NAME", help=meaning)


def _add_init(commands: _Commands) -> None:
    summary = "write a commented spec from a server's command line"
    init = commands.add_parser(
        "init",
        help=summary,
        usage="%(prog)s [FLAGS] -- COMMAND...",
        description=f"{summary}, with the flags that its engine needs and without its secrets",
        epilog="example: `parity init -- vllm serve MODEL --max-model-len 4096`",
    )
    init.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="what starts the server, as words or as one quoted string; it may begin with VAR=value",
    )
    init.add_argument("--name", help="the experiment's name (default: from the model's)")
    init.add_argument("--out", metavar="FILE", help="a new file, or - for standard output (default: NAME.yaml)")
    init.add_argument("--engine", metavar="NAME", help="the server's wire protocol (default: the program's, or openai)")
    init.add_argument("--model", metavar="NAME", help="the model to name in requests, if the server has several")
    init.add_argument("--image", help="the server's image, for a cluster")
    init.add_argument(
        "--accelerator",
        metavar="TYPE",
        help="one of nvidia, amd, rngd and cpu (default: this machine's cards, or else what the command suggests)",
    )
    init.set_defaults(module="parity_runner.cli.init")


def _add_check(commands: _Commands) -> None:
    check = _add_command(
        commands,
        "check",
        "find out whether a running server's output depends on its batch, or how far apart several servers are",
        "url",
        _EXIT_STATUSES,
    )
    check.add_argument("other_urls", nargs="*", default=[], metavar="URL", help="servers to compare with the first")
    check.add_argument("--out", metavar="DIR_OR_URL", help="where to keep the bundle (default: it is not kept)")
    check.add_argument(
        "--max-distance", type=float, metavar="KL", help="let servers differ from the first by this many nats per token"
    )
    _add_server_flags(check, "Give each once for all, or once for each URL, with '' for the default.")
    _add_verbose(check)


def _add_fuzz(commands: _Commands) -> None:
    fuzz = _add_command(
        commands,
        "fuzz",
        "search a running server for faults with generated traffic, which may crash it",
        "url",
        _EXIT_STATUSES,
    )
    fuzz.add_argument("--for", dest="duration", metavar="DURATION", help="how long, like 90s or 1h (default: 5m)")
    fuzz.add_argument("--requests", type=int, metavar="N", help="end after about this many requests")
    fuzz.add_argument("--seed", type=int, default=0, metavar="N", help="chooses the traffic (default: 0)")
    fuzz.add_argument("--keep-going", action="store_true", help="go on after a fault has been found")
    fuzz.add_argument("--out", metavar="DIR_OR_URL", help="where to keep the bundle (default: out/fuzz-TIME)")
    _add_server_flags(fuzz)
    _add_verbose(fuzz)


def _add_plan(commands: _Commands) -> None:
    _add_command(commands, "plan", "check a spec and show what it would run", "file")


def _add_run(commands: _Commands) -> None:
    of_a_search = "; for a search, 0 with a proven answer and 3 without"
    run = _add_command(
        commands,
        "run",
        "run an experiment or a search on this machine, or resume it",
        "file",
        _EXIT_STATUSES + of_a_search,
    )
    run.add_argument(
        "--out",
        metavar="DIR_OR_URL",
        help="the bundle's root: a directory, s3://, gs:// or az:// (default: out/NAME)",
    )
    run.add_argument("--sign-key", metavar="FILE", help="sign the manifest; COSIGN_PASSWORD opens a key of cosign's")
    _add_verbose(run)


def _add_seal(commands: _Commands) -> None:
    seal = _add_command(
        commands, "seal", "analyse and seal a bundle that its experiment left open", "bundle", _EXIT_STATUSES
    )
    seal.add_argument("--sign-key", metavar="FILE", help="sign the manifest, as for run")
    _add_verbose(seal)


def _add_verify(commands: _Commands) -> None:
    verify = _add_command(
        commands,
        "verify",
        "check a bundle's hashes and recompute its summary",
        "bundle",
        "exit status: 0 intact, 1 not intact, 3 intact but not confirmed by this release",
    )
    verify.add_argument("--key", metavar="FILE", help="a public key with which the manifest must be signed")


def _add_report(commands: _Commands) -> None:
    report = _add_command(commands, "report", "print a bundle's result", "bundle")
    report.add_argument("--format", choices=_FORMATS, default="table", help="default: table; csv has a row per request")
    report.add_argument(
        "--gates", metavar="FILE", help="show what these gates would have given; the sealed verdict stands"
    )
    _add_verbose(report)


def _add_replay(commands: _Commands) -> None:
    replay = _add_command(
        commands,
        "replay",
        "send a bundle's failing waves again, and say how often they reproduce",
        "bundle",
        "exit status: 0 not reproduced, 1 reproduced, 2 bad input, 3 Inconclusive, 4 could not run",
    )
    replay.add_argument("--url", help="a running server to send them to (default: start the bundle's own command)")
    replay.add_argument("--yes", action="store_true", help="start the bundle's command without asking")
    replay.add_argument("--arm", help="replay only this arm's failing waves")
    replay.add_argument(
        "--times", type=int, default=3, metavar="N", help="how often to send each wave, at least (default: 3)"
    )
    replay.add_argument("--api-key-env", metavar="NAME", help="the environment variable that holds the key for --url")


def _add_compare(commands: _Commands) -> None:
    compare = _add_command(
        commands,
        "compare",
        "compare bundles' references with each other and with the first's",
        "bundle",
        "exit status: 0 equal, 1 different, 2 not comparable, 3 some could not be compared",
    )
    compare.add_argument("others", nargs="+", metavar="BUNDLE", help="those to compare it with")
    compare.add_argument(
        "--max-slowdown", type=float, metavar="SHARE", help="fail one that is this much slower than its peers"
    )


def _add_completion(commands: _Commands) -> None:
    summary = "print the script that lets a shell complete parity's commands and flags"
    completion = commands.add_parser(
        "completion",
        help=summary,
        description=summary,
        epilog="Put `source <(parity completion bash)` into ~/.bashrc, the same with zsh after compinit in ~/.zshrc, "
        "or `parity completion fish | source` into config.fish. `kubectl parity` needs only kubectl's own completion.",
    )
    completion.add_argument("shell", metavar="SHELL", choices=("bash", "zsh", "fish"), help="one of bash, zsh and fish")
    completion.set_defaults(module="parity_runner.cli.completion")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="parity",
        description="Does a change to an LLM server alter its output or its speed on this very accelerator?",
        epilog=_EXIT_STATUSES,
    )
    parser.add_argument("--version", action="version", version=f"fleet-parity {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _add_init(commands)
    _add_check(commands)
    _add_fuzz(commands)
    _add_plan(commands)
    _add_run(commands)
    _add_seal(commands)
    _add_verify(commands)
    _add_report(commands)
    _add_replay(commands)
    _add_compare(commands)
    _add_completion(commands)
    for plugin in entry_points(group="fleet_parity.commands"):
        plugin.load()(commands)
    return parser
