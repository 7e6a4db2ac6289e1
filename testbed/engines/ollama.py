"""Ollama, as conda-forge builds it, with the testbed's model in a store of its own under the name smollm2."""

from pathlib import Path

from testbed import cache, model, tools
from testbed.engines import Launch, serving
from testbed.processes import call

MODEL = "smollm2"


def launch(layers: int | None = None) -> Launch:
    return _serve(_home(layers))


def prepare_demo(models: Path) -> Path:
    model.link(models / "ollama", _home(None))
    return tools.bin_dir("ollama")


def _serve(home: Path) -> Launch:
    env = {
        "HOME": str(home),
        "OLLAMA_HOST": "$(HOST):$(PORT)",
        "OLLAMA_MODELS": str(home / "models"),
        # This also stops its look-up of recommended models. Only the desktop application checks for updates.
        "OLLAMA_NO_CLOUD": "1",
        # Several servers may share the store.
        "OLLAMA_NOPRUNE": "1",
    }
    return Launch((str(tools.bin_dir("ollama") / "ollama"), "serve"), env, "/api/version")


def _home(layers: int | None) -> Path:
    """Ollama writes a key into its home directory, so it gets another than the user's."""
    recipe = f"FROM {model.gguf(layers)}\nPARAMETER num_thread 1\n"

    def build(home: Path) -> None:
        (home / "Modelfile").write_text(recipe)
        server = _serve(home)
        with serving(server, home / "log") as url:
            env = {"HOME": str(home), "OLLAMA_HOST": url}
            call(server.command[0], "create", MODEL, "--file", home / "Modelfile", env=env)

    return cache.entry(f"models/ollama-{cache.digest(recipe, str(tools.bin_dir('ollama')))}", build)
