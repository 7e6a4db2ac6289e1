"""SGLang's own wheel on its torch backends, with the module in sglang_cpu/ in place of its compiled kernels."""

from pathlib import Path

from testbed import model
from testbed.engines import HOST, Launch
from testbed.torch_programs import TorchProgram

_ENV = {
    # Without its kernels SGLang binds no thread, but with this set it does not size itself by the NUMA nodes.
    "SGLANG_CPU_OMP_THREADS_BIND": "0",
    # Over TCP, torch would listen on every address.
    "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": "file://$(mktemp -u)",
    "SGLANG_HOST_IP": HOST,
    "SGLANG_USE_CPU_ENGINE": "1",
}
PROGRAM = TorchProgram("sglang", Path(__file__).with_name("sglang_cpu"), _ENV)
_FLAGS = (
    "--host $(HOST) --port $(PORT) --served-model-name smollm2 --context-length 2048 --max-total-tokens 8192"
    " --device cpu --attention-backend torch_native --sampling-backend pytorch --disable-overlap-schedule"
    " --sleep-on-idle"
)


def launch(layers: int | None = None) -> Launch:
    weights = str(model.checkpoint(layers))
    return Launch((str(PROGRAM.command()), "serve", "--model-path", weights, *_FLAGS.split()), ready_path="/ready")


def prepare_demo(models: Path) -> Path:
    model.link(models / "smollm2", model.checkpoint())
    return PROGRAM.command().parent
