"""furiosa-llm's own command, routes, schemas and detokenizer, over the stand-in engine in furiosa_stand_in/."""

from pathlib import Path

from testbed import model
from testbed.engines import Launch
from testbed.torch_programs import TorchProgram

_FLAGS = "--host $(HOST) --port $(PORT) --served-model-name stand-in --max-model-len 2048"


def launch(layers: int | None = None) -> Launch:
    """Only the model's tokenizer is used, so its layers make no difference."""
    command = TorchProgram("furiosa-llm", Path(__file__).with_name("furiosa_stand_in"), {}).command()
    return Launch((str(command), "serve", str(model.checkpoint()), *_FLAGS.split()))
