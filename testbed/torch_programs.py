"""Engines that are built on PyTorch, as commands that stay on the CPU, on one thread and on this machine."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from testbed import cache, venvs

_CONTAINED = {
    # On later instruction sets torch multiplies bfloat16 with other kernels, which round differently.
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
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


@dataclass(frozen=True)
class TorchProgram:
    name: str
    """The makers' command."""
    folder: Path
    """Holds `requirements.txt`, and modules that the program can import."""
    variables: Mapping[str, str]
    """They apply unless the caller sets them, and the shell expands them."""

    @property
    def env(self) -> dict[str, str]:
        return {**_CONTAINED, **self.variables}

    def environment(self) -> Path:
        return venvs.install(self.name, self.folder / "requirements.txt", _adapt_torchvision, torch_environment())

    def command(self) -> Path:
        """A script of the same name as the makers' command, which runs that with our modules and variables."""
        program = self.environment() / "bin" / self.name
        defaults = "".join(f'export {key}="${{{key}-{value}}}"\n' for key, value in self.env.items())
        # The engine's own caches, which would otherwise lie in the user's home.
        defaults += f"export XDG_CACHE_HOME={shlex.quote(str(self.environment() / 'cache'))}\n"
        script = (
            f"#!/bin/sh\n{defaults}export PYTHONPATH={shlex.quote(str(self.folder))}\n"
            "unset PYTHONDONTWRITEBYTECODE  # compiling everything anew would triple the time to start\n"
            f'exec {shlex.quote(str(program))} "$@"\n'
        )

        def build(directory: Path) -> None:
            (directory / self.name).write_text(script)
            (directory / self.name).chmod(0o755)

        return cache.entry(f"engines/{self.name}-command-{cache.digest(script)}", build) / self.name


def torch_environment() -> Path:
    """torch is most of an engine's size, so all engines share one."""
    return venvs.install("torch", Path(__file__).with_name("engines") / "torch-requirements.txt", _add_cuda_libraries)


def _add_cuda_libraries(environment: Path) -> None:
    """pip takes torch's CPU build where it is configured to find one, and otherwise PyPI's, which is for CUDA."""
    (torch,) = distributions(name="torch", path=[str(venvs.site_packages(environment))])
    if libraries := [each for each in torch.requires or [] if each.startswith(("cuda-", "nvidia-"))]:
        cache.note("this build of torch cannot be imported without its CUDA libraries; installing them (3 GB)")
        venvs.pip_install(environment, *libraries)


def _adapt_torchvision(environment: Path) -> None:
    """PyPI's torchvision describes operators that do not load beside a CPU build of torch. No text model calls them."""
    if (registrations := venvs.site_packages(environment) / "torchvision" / "_meta_registrations.py").exists():
        registrations.write_text("")
