"""llama-server, as conda-forge builds it."""

from pathlib import Path

from testbed import model, tools
from testbed.engines import Launch

_FLAGS = "--host $(HOST) --port $(PORT) --offline --metrics --threads 1 --cache-ram 0"


def launch(layers: int | None = None) -> Launch:
    return Launch((str(tools.bin_dir("llama") / "llama-server"), "--model", str(model.gguf(layers)), *_FLAGS.split()))


def prepare_demo(models: Path) -> Path:
    model.link(models / "model.gguf", model.gguf())
    return tools.bin_dir("llama")
