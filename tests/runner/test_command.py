"""What holds for the `parity` command as a whole."""

import pytest

from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, parity
from tests.support.specs import experiment


@pytest.mark.parametrize("dependency", ["pydantic", "obstore"])
def test_an_uncaught_exception_does_not_read_as_a_fail(lab, dependency):
    (lab.directory / f"{dependency}.py").write_text("raise RuntimeError('a broken installation')")

    result = lab.run(experiment(), env={"PYTHONPATH": str(lab.directory)})

    assert (result.status, result.stdout) == (COULD_NOT_RUN, "")
    assert "a broken installation" in result.stderr


@pytest.mark.parametrize("arguments", [[], ["run"], ["report", ".", "--format", "pdf"]], ids=" ".join)
def test_wrong_arguments_are_bad_input(arguments):
    parity(*arguments).assert_error(BAD_INPUT, "usage")


def test_a_clusters_flags_may_come_before_the_command(tmp_path):
    result = parity("-n", "x", f"--kubeconfig={tmp_path}/absent", "status")

    assert "usage" not in result.stderr
    assert f"{tmp_path}/absent" in result.stderr
