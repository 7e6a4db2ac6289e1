"""A command's output arrives whole, or its exit status is 4."""

import json
import os
import signal
import subprocess
import sys

import pytest

from parity_runner.bundle.store import Store
from parity_runner.sealing.verify import verify
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PARITY, PASS, environment
from tests.support.lab import Lab
from tests.support.specs import BATCH_DEPENDENT, arm, experiment
from tests.support.streams import BROKEN, read_slowly, with_streams

UNBUFFERED = {"PYTHONUNBUFFERED": "1"}


def program(body):
    """One whose command is `body`, under the entry that all commands share."""
    lines = [
        "import os, signal, sys, threading",
        "from parity_runner.base.program import run_program",
        "def command():",
    ]
    return [sys.executable, "-c", "\n".join([*lines, f"    {body}", "run_program(command)"])]


@pytest.mark.parametrize("env", [{}, UNBUFFERED], ids=["buffered", "unbuffered"])
@pytest.mark.parametrize("blocking", [True, False])
def test_a_slow_reader_gets_every_byte_though_signals_cut_the_writes_short(env, blocking):
    ticking = "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)"
    writing = "print('a' * 70_000); sys.stdout.buffer.write(b'b' * 70_000); signal.alarm(0); return 3"

    result = read_slowly(program(f"{ticking}; {writing}"), env, blocking)

    assert (result.status, result.stdout) == (3, "a" * 70_000 + "\n" + "b" * 70_000)


@pytest.mark.parametrize("how", BROKEN)
@pytest.mark.parametrize("status", [PASS, FAIL])
def test_a_lost_result_is_status_4_and_lost_progress_is_not(how, status):
    command = program(f"print('progress', file=sys.stderr); print('result', end=''); return {status}")

    with_streams(command, stdout=how).assert_error(COULD_NOT_RUN, "standard output", "not whole")
    assert with_streams(command, stdout=how, stderr=how).status == COULD_NOT_RUN
    result = with_streams(command, stderr=how)
    assert (result.status, result.stdout) == (status, "result")


@pytest.mark.parametrize("how", BROKEN)
@pytest.mark.parametrize(
    ("words", "stream", "usual"),
    [(["--help"], "stdout", PASS), (["status", "-h"], "stdout", PASS), (["run"], "stderr", BAD_INPUT)],
)
def test_help_and_argument_errors(words, stream, usual, how):
    assert with_streams([PARITY, *words], **{stream: how}).status == COULD_NOT_RUN
    assert with_streams([PARITY, *words], **{"stderr" if stream == "stdout" else "stdout": how}).status == usual


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("raise KeyError(os.environ['HF_TOKEN'])", "KeyError: '[redacted]'"),
        ("sys.exit(1)", "itself failed"),
        ("sys.exit('a library gave up')", "a library gave up"),
        ("os.write(os.open('/dev/full', os.O_WRONLY), b'x')", "error: a file: No space left"),
        ("os.dup2(os.open('/dev/null', os.O_WRONLY), 0); sys.stdin.read()", "error: standard input: Bad file"),
        ("os.kill(os.getpid(), signal.SIGTERM); threading.Event().wait()", "interrupted"),
    ],
)
def test_no_other_ending_reads_as_a_fail(body, words):
    env = environment({"HF_TOKEN": "sesame-of-the-hub"})

    done = subprocess.run(program(body), env=env, capture_output=True, text=True)

    assert (done.returncode, words in done.stderr) == (COULD_NOT_RUN, True), done.stderr


def test_what_the_encoding_lacks_is_escaped():
    result = with_streams(program(r"print('\u2026\udcff'); return 0"), env={"PYTHONIOENCODING": "ascii"})

    assert (result.status, result.stdout) == (PASS, "\\u2026\\udcff\n")


def test_a_non_blocking_input_is_read_to_its_end():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.write(writer, b"first ")
    command = program("print(sys.stdin.buffer.read(1)); print(sys.stdin.buffer.read(100)); return 0")
    with subprocess.Popen(command, stdin=reader, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "b'f'\n"
        os.write(writer, b"second")
        os.close(writer)
        assert process.stdout.read() == "b'irst second'\n"
    os.close(reader)


@pytest.mark.parametrize(
    ("stdout", "stderr", "status"),
    [*((how, how, COULD_NOT_RUN) for how in BROKEN), ("", "closed descriptor", PASS)],
)
@pytest.mark.thorough(but=["closed pipe-closed pipe"])
def test_a_run_that_cannot_be_shown_is_finished_and_sealed(lab, stdout, stderr, status):
    result = with_streams([PARITY, "run", lab.write(experiment()), "--out", lab.bundle, "--json"], stdout, stderr)

    checked = verify(Store(str(lab.bundle)))
    assert (result.status, checked.confirmed, checked.verdict) == (status, True, "Pass")
    assert result.stdout == ("" if stdout else (lab.bundle / "summary.json").read_text())


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("failed")) as lab:
        file = lab.write(experiment(arm("a", BATCH_DEPENDENT), shrink=True))
        result = read_slowly([PARITY, "run", file, "--out", lab.bundle, "--json"], UNBUFFERED, blocking=False)
        yield lab, result


@pytest.mark.thorough
def test_a_runs_json_reaches_a_slow_reader(failed):
    lab, result = failed

    assert len(result.stdout) > 4096
    assert (result.status, result.stdout) == (FAIL, (lab.bundle / "summary.json").read_text())


@pytest.mark.parametrize("words", [["verify"], ["report"], ["report", "--format=csv"], ["replay", "--yes"]])
@pytest.mark.thorough(but=["words0"])
def test_a_command_on_a_bundle_exits_4_into_a_closed_pipe(failed, words):
    result = with_streams([PARITY, *words, failed[0].bundle], stdout="closed pipe")

    result.assert_error(COULD_NOT_RUN, "standard output: Broken pipe")


def test_a_report_suits_an_ascii_terminal(failed):
    result = with_streams([PARITY, "report", failed[0].bundle], env={"PYTHONIOENCODING": "ascii"})

    assert (result.status, result.stdout.isascii(), "BatchDependent" in result.stdout) == (PASS, True, True)


@pytest.mark.parametrize("how", BROKEN)
def test_the_repro_script_has_its_own_error_status_for_lost_output(failed, how):
    command = [sys.executable, "-I", "-S", failed[0].bundle / "repro" / "repro.py"]

    assert with_streams([*command, "--help"], stderr=how).status == 0
    assert with_streams([*command, "--help"], stdout=how).status == 2
    assert with_streams([*command, "not-a-url"], stdout=how, stderr=how).status == 2


def test_a_runner_pod_heeds_sigterm_while_it_imports(tmp_path):
    """As PID 1 it would get no signal that it has no handler for. Elsewhere that shows as death by the signal."""
    (tmp_path / "pydantic.py").write_text("import time\nprint('importing')\ntime.sleep(200)")
    env = environment({"PYTHONPATH": str(tmp_path), "PARITY_ORDER": json.dumps({})})
    command = [sys.executable, "-m", "parity_runner.pod"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "importing\n"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), process.stderr.read()) == (COULD_NOT_RUN, "interrupted\n")
