"""The product works when installed outside the checkout. Dependencies are borrowed from this
environment, so nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.cli import parity
from tests.support.specs import experiment

CHECKOUT = Path(__file__).parents[2]
INSTALL = ("-m", "pip", "--disable-pip-version-check", "install", "--ignore-installed")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(directory):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", directory, CHECKOUT)
    (path,) = directory.glob("*.whl")
    return path


def git_url(directory):
    """A repository of what the checkout would commit now."""
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(lambda name: (CHECKOUT / name).is_file(), names.split("\0")):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, directory / name)
    git = (
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    )
    for arguments in (("init",), ("add", "."), ("commit", "-m", "Copy the checkout")):
        call(*git, *arguments, cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
@pytest.mark.thorough(but=["wheel"])
def test_an_installed_copy_runs_an_experiment(lab, source):
    prefix = lab.directory / "venv"
    venv.create(prefix, symlinks=True)
    (site,) = prefix.glob("lib/python*/site-packages")
    # A directory named in a .pth file is not searched for more of them, so the editable install stays out.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = prefix / "bin" / "python"

    call(python, *INSTALL, *OFFLINE, source(lab.directory / "source"))

    location = call(python, "-c", "import parity_runner; print(parity_runner.__file__)", cwd=lab.directory)
    assert location.startswith(str(site))
    lab.run(experiment(), program=prefix / "bin" / "parity").assert_verdict("Pass")
    assert parity("verify", lab.bundle, program=prefix / "bin" / "kubectl-parity").status == 0
