"""Whether image layers can be stacked with overlayfs in a directory. Inside a container they often
cannot, and buildah and containerd must then copy each layer."""

import tempfile
from pathlib import Path

from testbed.processes import succeeds


def works_in(directory: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=directory) as trial:
        for name in ("lower", "upper", "work", "merged"):
            Path(trial, name).mkdir()
        options = f"lowerdir={trial}/lower,upperdir={trial}/upper,workdir={trial}/work"
        mount = ("mount", "-t", "overlay", "-o", options, "overlay", f"{trial}/merged")
        return succeeds("unshare", "--mount", *mount)
