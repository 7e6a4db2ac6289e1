"""Takes the place of SGLang's compiled kernels, whose CPU build PyPI lacks.

SGLang imports many kernels that its torch backends never call. Any name can be imported from here and from any
submodule, and calling one is an error. Only the hash behind seeded sampling does real work.
"""

import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

import numpy as np
import torch

__path__: list[str] = []
# SGLang has a substitute of its own for this one, which it takes if the import fails.
_LEFT_OUT = f"{__name__}.scalar_type"


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def absent(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"the testbed's SGLang has no compiled kernel {name}")

    return absent


class _Submodules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        ours = fullname.startswith(f"{__name__}.") and fullname != _LEFT_OUT
        return ModuleSpec(fullname, self, is_package=True) if ours else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = __getattr__


def _hash(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Not MurmurHash, but like it a function of only the seed, the position and the column."""
    hashes = np.empty((len(seeds), len(columns)), np.uint32)
    for row, key in enumerate(zip(seeds.tolist(), positions.tolist(), strict=True)):
        hashes[row] = np.random.Philox(key=np.array(key, np.uint64)).random_raw(len(columns)) >> 32
    return torch.from_numpy(hashes)


sys.meta_path.append(_Submodules())
_LIBRARY = torch.library.Library(__name__, "FRAGMENT")
_LIBRARY.define("murmur_hash32_cpu(Tensor seeds, Tensor positions, Tensor columns) -> Tensor")
_LIBRARY.impl("murmur_hash32_cpu", _hash, "CPU")
