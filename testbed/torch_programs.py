"""Engines that are built on PyTorch, as commands that stay on the CPU, on one thread and on this machine."""

import shlex
import shutil
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path

from testbed import cache, venvs

_CONTAINED = {
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "TORCHDYNAMO_DISABLE": "1",
}


def command(name: str, folder: Path, env: Mapping[str, str]) -> Path:
    """A script that runs the makers' command `name`, from the environment that `requirements.txt` in `folder` pins.

    It can import the folder's other files, and has the variables `env`, which the shell expands, unless its
    caller sets them.
    """
    environment = venvs.install(name, folder / "requirements.txt", _make_importable)
    files = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    defaults = "".join(f'export {key}="${{{key}-{value}}}"\n' for key, value in {**_CONTAINED, **env}.items())

    def build(directory: Path) -> None:
        shutil.copytree(folder, directory / "lib", ignore=shutil.ignore_patterns("__pycache__"))
        script = directory / "bin" / name
        script.parent.mkdir()
        script.write_text(
            f"#!/bin/sh\n{defaults}"
            "unset PYTHONDONTWRITEBYTECODE  # compiling everything anew would triple the time to start\n"
            f"export PYTHONPATH={shlex.quote(str(directory / 'lib'))}\n"
            f'exec {shlex.quote(str(environment / "bin" / name))} "$@"\n'
        )
        script.chmod(0o755)

    version = cache.digest(str(environment), defaults, Path(__file__).read_bytes(), *map(Path.read_bytes, files))
    return cache.entry(f"engines/{name}-command-{version}", build) / "bin" / name


def _make_importable(environment: Path) -> None:
    """pip takes torch's CPU build where it is configured to find one, and otherwise PyPI's, which is for CUDA."""
    packages = venvs.site_packages(environment)
    (torch,) = distributions(name="torch", path=[str(packages)])
    if libraries := [each for each in torch.requires or [] if each.startswith(("cuda-", "nvidia-"))]:
        cache.note("this build of torch cannot be imported without its CUDA libraries; installing them (3 GB)")
        venvs.pip_install(environment, *libraries)
    # PyPI's torchvision describes operators here that do not load beside a CPU build. No text model calls them.
    if (registrations := packages / "torchvision" / "_meta_registrations.py").exists():
        registrations.write_text("")
