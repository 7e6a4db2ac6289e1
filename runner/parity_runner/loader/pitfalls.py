"""Warns of server settings that are known to spoil an experiment, before hours of a device are spent on it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from parity_runner.base.errors import BadInput
from parity_runner.loader.arms import pairs_of
from parity_runner.model.fields import Path
from parity_runner.plan import WorkloadPlan, make_plan
from parity_runner.spec.experiment import Spec
from parity_runner.spec.server import Server

_DETERMINISTIC = "--enable-deterministic-inference"
_ALIGNMENT_VARIABLES = {
    "triton": "SGLANG_TRITON_PREFILL_TRUNCATION_ALIGN_SIZE",
    "flashinfer": "SGLANG_FLASHINFER_PREFILL_SPLIT_TILE_SIZE",
}
_DEFAULT_ALIGNMENT = "4096"
_BYTES_PER_TOKEN = 12
"""About what a token's ID and its text take in an event."""
_MAX_STREAMED_BYTES = 512 << 20
"""A quarter of the runner's default memory limit, since decoding the events takes more again."""


def sglang_warnings(spec: Spec) -> Iterator[str]:
    """Each is given once, for the first arm that it concerns. The flags of a server at a url are unknown."""
    servers = {index: spec.server_for(arm) for index, arm in enumerate(spec.arm_names)}
    own = {index: server for index, server in servers.items() if server.engine == "sglang" and not server.url}
    if not own:
        return
    workloads: Sequence[WorkloadPlan] = ()
    with suppress(BadInput):
        workloads = make_plan(spec, {}).workloads
    found: dict[str, int] = {}
    for index, server in own.items():
        for text in (*_ignored_seed(spec, server), *_starved_prefill(server), *_cumulative_streams(workloads, server)):
            found.setdefault(text, index)
    yield from (f"spec.arms[{index}]: {text}" for text, index in found.items())


def _ignored_seed(spec: Spec, server: Server) -> Iterator[str]:
    sampled = [each.name for each in spec.workloads if each.sampling.temperature and each.kind.evidence != ()]
    if sampled and _flag(server, _DETERMINISTIC) is None:
        yield (
            f'SGLang 0.5 ignores the seed without {_DETERMINISTIC}, so the samples of "{sampled[0]}" could not be '
            "compared; add that flag"
        )


def _starved_prefill(server: Server) -> Iterator[str]:
    backend = _flag(server, "--prefill-attention-backend") or _flag(server, "--attention-backend") or ""
    if _flag(server, _DETERMINISTIC) is None or not (variable := _ALIGNMENT_VARIABLES.get(backend)):
        return
    chunk = _flag(server, "--chunked-prefill-size") or ""
    alignment = next((each.value or "" for each in server.env if each.name == variable), _DEFAULT_ALIGNMENT)
    with suppress(ValueError):
        if 0 < int(chunk) < int(alignment):
            yield (
                f"in deterministic mode, SGLang 0.5 with {backend} never schedules a prompt that is longer than a "
                f"--chunked-prefill-size below {alignment}; raise that, set {variable} to {chunk}, or use fa3"
            )


def _cumulative_streams(workloads: Sequence[WorkloadPlan], server: Server) -> Iterator[str]:
    if any(_flag(server, name) is not None for name in ("--incremental-streaming-output", "--stream-output")):
        return
    for workload in workloads:
        streamed = (
            [
                each.output_tokens
                for each in wave.requests
                if (wave.streamed or each.streamed) and each.input.has_fixed_length
            ]
            for wave in workload.waves
        )
        size = max((sum(length**2 for length in wave) for wave in streamed), default=0) // 2 * _BYTES_PER_TOKEN
        if size > _MAX_STREAMED_BYTES:
            yield (
                f'SGLang repeats the whole output in every event, so a wave of "{workload.name}" would take about '
                f"{size / (1 << 30):.1f} GiB of the runner's memory; add --incremental-streaming-output"
            )


def shared_artifacts(spec: Spec) -> Iterator[tuple[Path, str]]:
    """An FXB holds the compiled kernels. The paths are relative to the spec."""
    for index, (first, one), (second, other) in pairs_of(spec):
        if one.engine == other.engine == "furiosa-llm" and one.image and other.image and one.image != other.image:
            path, volumes = _artifact(one), _volumes(one)
            if path and (path, volumes) == (_artifact(other), _volumes(other)) and _is_mounted(one, path):
                yield (
                    ("arms", index),
                    f'"{first}" and "{second}" are two builds with one FXB, from {path}, so both would run the same '
                    "compiled kernels; to compare the compilers too, give each its own --fxb",
                )


def _artifact(server: Server) -> str | None:
    """Without --fxb, it is found in the model's directory."""
    return _flag(server, "--fxb") or _flag(server, "serve")


def _volumes(server: Server) -> object:
    match server.pod_template:
        case {"spec": {"volumes": volumes}}:
            return volumes
    return None


def _is_mounted(server: Server, path: str) -> bool:
    """What is not on a volume is each image's own."""
    match server.pod_template:
        case {"spec": {"containers": list(containers)}}:
            lists = (each.get("volumeMounts") for each in containers if isinstance(each, dict))
            mounts = (mount for each in lists if isinstance(each, list) for mount in each if isinstance(mount, dict))
            return any(f"{path}/".startswith(f"{str(mount.get('mountPath')).rstrip('/')}/") for mount in mounts)
    return False


def _flag(server: Server, name: str) -> str | None:
    """The word after its last use, or None if it is not used. A shell's script is searched too."""
    words = " ".join(server.argv).replace(f"{name}=", f"{name} ").split()
    return next((after for word, after in reversed([*zip(words, [*words[1:], ""], strict=True)]) if word == name), None)
