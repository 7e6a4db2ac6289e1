"""The bug report, in Markdown. Text from a server or a spec always goes inside a code block or a code span."""

import re
import shlex
from collections.abc import Iterator

from parity_runner.base.wording import counted, listed, printable, shortened
from parity_runner.formats.records import Provenance
from parity_runner.formats.shrink import Reduction, Size, WireRequest
from parity_runner.model.verdict import Reason

_SETTINGS: dict[str, str] = {
    Reason.BATCH_DEPENDENT: "together",
    Reason.CACHE_DEPENDENT: "cached",
    Reason.NOT_REPEATABLE: "again",
}
_TITLES: dict[str, str] = {
    Reason.BATCH_DEPENDENT: "a request's output depends on what else is in the batch",
    Reason.CACHE_DEPENDENT: "a prefix cache hit changes a request's output",
    Reason.NOT_REPEATABLE: "a request sent alone gives different outputs",
}
_MAX_REQUESTS = 8
_MAX_CHARACTERS = 1500


def render_bug_report(reduction: Reduction, shortfall: str | None, provenance: Provenance, script: str) -> str:
    parts = [
        f"# {provenance.engine}: {_TITLES.get(reduction.reason) or code_span(reduction.reason)}",
        _summary(reduction),
        "## Server",
        *_server(provenance),
        "## Requests",
        *_requests(reduction, script),
        f"## Output of request {reduction.divergence.member + 1}",
        *_outputs(reduction),
        "## To reproduce",
        f"Start the server, and run the attached `{script}`. It needs only Python 3.9 or later, and exits 1 if the "
        "outputs differ, 0 if not, and 2 on an error. `--api-key-env NAME` gives it a key.",
        code_block(f"python3 {script} http://localhost:8000", "sh"),
        _origin(reduction, shortfall),
    ]
    return "\n\n".join(parts) + "\n"


def setting_of(reduction: Reduction) -> str:
    """One word for how the request was sent when its output differed."""
    return _SETTINGS.get(reduction.reason, "together")


def code_block(text: str, language: str = "text") -> str:
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def code_span(text: str) -> str:
    line, ticks = " ".join(printable(text).split()), _backticks(text, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _summary(reduction: Reduction) -> str:
    divergence = reduction.divergence
    setting = {
        Reason.BATCH_DEPENDENT: f"beside {counted(len(reduction.members) - 1, 'other request')}",
        Reason.CACHE_DEPENDENT: "once its prefix is cached",
        Reason.NOT_REPEATABLE: "when it is sent again",
    }.get(reduction.reason, f"as sent below ({code_span(reduction.reason)})")
    frequency = (
        f"It reproduced in {reduction.reproduced} of {reduction.tries} tries."
        if reduction.tries
        else "It differed while it was being shrunk, and could not be confirmed afterwards."
    )
    return (
        f"Request {divergence.member + 1} below gives one output alone and another {setting}. "
        f"They diverge at {divergence.place}, counted from 0. {frequency}"
    )


def _server(provenance: Provenance) -> Iterator[str]:
    devices = (filter(None, (each.model or each.id, each.driver, each.firmware)) for each in provenance.devices)
    facts = {
        "Version": provenance.engine_version or "unknown",
        "Build": ", ".join(map(" ".join, (provenance.engine_build or {}).items())),
        "Image": " ".join(filter(None, (provenance.image, provenance.image_digest))),
        "Model": provenance.model,
        "Device": "; ".join(map(", ".join, devices)) or "unknown",
    }
    lines = [f"- {name}: {code_span(value)}" for name, value in facts.items() if value]
    lines += (f"- SHA-256 of {code_span(path)}: {code_span(digest)}" for path, digest in provenance.file_hashes.items())
    yield "\n".join(lines)
    if provenance.attached:
        yield "The server was already running, so its command is not known."
    else:
        variables = (f"{name}={shlex.quote(v)}" for name, v in provenance.env.items() if name not in ("HOST", "PORT"))
        yield code_block(" ".join([*variables, shlex.join(provenance.command)]), "sh")


def _requests(reduction: Reduction, script: str) -> Iterator[str]:
    def shown(label: str, request: WireRequest) -> str:
        return f"# {label}\nPOST {request.path}\n{shortened(request.body, _MAX_CHARACTERS)}"

    blocks = [shown("First, to fill the cache", each) for each in reduction.fills]
    for number, member in enumerate(reduction.members[:_MAX_REQUESTS], 1):
        release = f", sent when request 1 has {counted(member.release_at, 'token')}" if member.release_at else ""
        blocks.append(shown(f"Request {number}{release}", member.together))
    yield code_block("\n\n".join(blocks))
    notes = {
        f"{reduction.width} are in flight at a time.": reduction.width < len(reduction.members),
        f"`{script}` holds all {len(reduction.members)}.": len(reduction.members) > _MAX_REQUESTS,
        "Alone, a request is not streamed.": any(member.together.streamed for member in reduction.members),
        "Every try has fresh cache salts.": reduction.salt is not None,
        "The prefix cache is emptied before the lone requests and before the others.": reduction.resets_cache,
    }
    if sentences := [note for note, applies in notes.items() if applies]:
        yield " ".join(sentences)


def _outputs(reduction: Reduction) -> Iterator[str]:
    divergence = reduction.divergence
    sides = (
        ("Expected (alone):", divergence.expected, divergence.expected_tokens),
        (f"Actual ({setting_of(reduction)}):", divergence.actual, divergence.actual_tokens),
    )
    for label, text, tokens in sides:
        if text is not None or tokens:
            yield f"{label} tokens {code_span(shortened(str(tokens), _MAX_CHARACTERS))}" if tokens else label
        if text is not None:
            yield code_block(shortened(text, _MAX_CHARACTERS))
    sentences = [f"What differs: {listed(divergence.differing)}."]
    if divergence.logprobs:
        sentences.append("The first log-prob that differs is {!r} alone and {!r} here.".format(*divergence.logprobs))
    if divergence.margin is not None:
        sentences.append(f"Alone, {divergence.place} led the runner-up by a margin of {divergence.margin:.3g} nats.")
    yield " ".join(sentences)


def _origin(reduction: Reduction, shortfall: str | None) -> str:
    def words(size: Size) -> str:
        prompts = counted(size.prompt_length, f"prompt {reduction.prompt_unit}")
        lengths = f" ({prompts}, {counted(size.output_tokens, 'output token')})" if size.prompt_length else ""
        return counted(size.requests, "request") + lengths

    caveat = f" It may not be the smallest case: {code_span(shortfall)}." if shortfall else ""
    return f"Fleet Parity shrank this from {words(reduction.was)} to {words(reduction.now)}.{caveat}"
