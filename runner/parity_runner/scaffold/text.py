"""Writes a draft as YAML. A comment in prose begins with a capital, and one that can be uncommented does not."""

import re
from collections.abc import Iterable, Iterator, Sequence

from parity_runner.base.wording import listed
from parity_runner.devices import PRESETS
from parity_runner.engines import ENGINES
from parity_runner.engines.commands import Setting
from parity_runner.scaffold.command import words_of
from parity_runner.scaffold.draft import Draft
from parity_runner.spec.experiment import GROUP, KIND, VERSION

_PLAIN = re.compile(r"(--?[A-Za-z]|[A-Za-z/$]|\.\.?/)[A-Za-z0-9_./=$()@+-]*")
_NOT_TEXT = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
_LINE_WIDTH = 100
_POD_TEMPLATE = """\
podTemplate:
  spec:
    containers: [{name: server, volumeMounts: [{name: models, mountPath: /models}]}]
    volumes: [{name: models, persistentVolumeClaim: {claimName: models}}]"""


def spec_text(draft: Draft) -> str:
    sections = ("server:", *_indented(_server(draft)), *_load(draft), *_arms(draft))
    head = (f"apiVersion: {GROUP}/{VERSION}", f"kind: {KIND}", "metadata:", f"  name: {scalar(draft.name)}", "spec:")
    return "".join(f"{line}\n" for line in (*head, *_indented(sections)))


def scalar(word: str) -> str:
    """Text in YAML 1.2, and in the 1.1 that kubectl reads, also inside brackets."""
    if _PLAIN.fullmatch(word) and word.lower() not in _NOT_TEXT:
        return word
    if word.isprintable() and '"' in word:
        return "'{}'".format(word.replace("'", "''"))
    escaped = (each if each.isprintable() else f"\\U{ord(each):08x}" for each in re.sub(r'["\\]', r"\\\g<0>", word))
    return '"{}"'.format("".join(escaped))


def _indented(lines: Iterable[str], by: str = "  ") -> Iterator[str]:
    return (by + line for line in lines)


def _joined(words: Iterable[str]) -> str:
    return ", ".join(map(scalar, words))


def _server(draft: Draft) -> Iterator[str]:
    command = draft.command
    yield f"engine: {command.engine}"
    yield f"command: [{_joined((*command.program, *command.operands))}]"
    yield from _args(command.flags)
    yield from _env(command.variables, draft.name)
    if draft.port:
        yield f"port: {draft.port}"
    if draft.api_key_env:
        yield f"apiKeyEnv: {scalar(draft.api_key_env)}"
    if draft.model:
        yield f"model: {scalar(draft.model)}"
    yield "# Every start checks that these files have not changed."
    yield f"hashPaths: [{_joined(draft.hash_paths)}]" if draft.hash_paths else "# hashPaths: [/models/MODEL]"
    yield "# A cluster needs an image, and the model in its pods. A local run ignores both."
    yield f"image: {scalar(draft.image)}" if draft.image else "# image: REGISTRY/IMAGE:TAG"
    yield from _indented(_POD_TEMPLATE.splitlines(), "# ")


def _args(flags: Sequence[Setting]) -> Iterator[str]:
    lines: list[str] = []
    for flag in flags:
        words = f"{_joined(words_of([flag]))},"
        if flag.why:
            lines += [f"# {flag.why}", words]
        elif lines and len(lines[-1] + words) < _LINE_WIDTH:
            lines[-1] += f" {words}"
        else:
            lines.append(words)
    if lines:
        lines[-1] = f"{lines[-1][:-1]}]"
        # A comment must have a space before it.
        yield "args: [" + " " * lines[0].startswith("#") + lines[0]
        yield from _indented(lines[1:], " " * len("args: ["))


def _env(variables: Sequence[Setting], secret: str) -> Iterator[str]:
    if variables:
        yield "env:"
    for each in variables:
        name = scalar(each.name)
        if each.why:
            yield f"  # {each.why}"
        if each.values:
            yield f"  - {{name: {name}, value: {scalar(each.values[0])}}}"
        else:
            yield f"  # A local run takes {each.name} from your shell, and a cluster from this Secret."
            yield f"  - {{name: {name}, valueFrom: {{secretKeyRef: {{name: {scalar(secret)}, key: {name}}}}}}}"


def _load(draft: Draft) -> Iterator[str]:
    engine, size = ENGINES[draft.command.engine], draft.matrix
    count = f", count: {draft.cards}" if draft.cards > 1 else ""
    others = (each for each in PRESETS if each != draft.accelerator)
    yield f"accelerator: {{type: {draft.accelerator}{count}}}  # Or {listed(others, last='or')}."
    if draft.profile.gives_logprobs:
        yield "# Log-probs show a change in the arithmetic long before it flips a token."
        yield f"compare: [{'tokens, ' * ('token IDs' in engine.capabilities)}text, logprobs]"
    yield "workloads:"
    if size.concurrency > 1:
        yield "  # Each prompt is sent alone, and then in a batch. Its outputs must be equal."
    else:
        yield "  # The server takes one request at a time, so this shows only whether an output repeats."
    yield "  - name: matrix"
    lengths = f"inputTokens: [{size.input_tokens}], outputTokens: [{size.output_tokens}]"
    yield f"    matrix: {{{lengths}, concurrency: [{size.concurrency}], repeats: 2}}"
    if not engine.programs:
        yield "# Unless replies report cache hits, no run can pass. If the server has no prefix cache, say so:"
        yield "# gates: {tolerate: [CacheNotIsolated]}"


def _arms(draft: Draft) -> Iterator[str]:
    change = draft.profile.example_change
    yield "arms:"
    yield "  - name: baseline"
    yield "  # To try a change, add an arm. Its args and env are added to the server's."
    yield "  # - name: candidate"
    flags = [each for each in change if not each.is_variable]
    variables = [each for each in change if each.is_variable]
    yield from _indented((*_args(flags), *_env(variables, draft.name)), "  #   ")
