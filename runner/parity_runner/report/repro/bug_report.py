"""The bug report, in Markdown. Text from a server or a spec always goes inside a code block or a code span."""

import re
import shlex
from collections.abc import Iterator

from parity_runner.base.wording import counted, listed, printable, shortened
from parity_runner.formats.records import Provenance
from parity_runner.formats.shrink import Reduction, ShrunkRequest, ShrunkStep, Size, WireRequest
from parity_runner.model.output import Output
from parity_runner.model.verdict import Reason

_SETTINGS: dict[str, str] = {
    Reason.BATCH_DEPENDENT: "together",
    Reason.CACHE_DEPENDENT: "cached",
    Reason.NOT_REPEATABLE: "again",
    Reason.STREAM_DIFFERS: "streamed",
}
_TITLES: dict[str, str] = {
    Reason.BATCH_DEPENDENT: "a request's output depends on what else is in the batch",
    Reason.CACHE_DEPENDENT: "a prefix cache hit changes a request's output",
    Reason.NOT_REPEATABLE: "a request sent alone gives different outputs",
    Reason.STREAM_DIFFERS: "a stream differs from the same request's whole reply",
    Reason.INVALID_OUTPUT: "a reply breaks a rule of the API",
    Reason.REQUEST_ERRORS: "a valid request fails",
    Reason.SERVER_CRASHED: "valid requests crash the server",
    Reason.CORRUPTED: "an output is corrupted beyond rounding",
}
_MAX_REQUESTS = 8
_SHOWN_OF_MANY = 2
"""How many of a step's first requests are shown, if it has more than _MAX_REQUESTS."""
_MAX_STEPS = 8
_MAX_CHARACTERS = 1500
_LONG_VALUE = re.compile(r'"(?:[^"\\]|\\.){400,}"|\[[\d,]{400,}\]')
_SIGNS = {
    "differs": "the outputs differ",
    "damaged": "the outputs differ by more than rounding",
    "invalid": "a reply is invalid",
    "error": "a request fails in the same way",
    "crash": "the server dies",
}


def render_bug_report(reduction: Reduction, shortfall: str | None, provenance: Provenance, script: str) -> str:
    parts = [
        f"# {provenance.engine}: {_title(reduction)}",
        _summary(reduction),
        "## Server",
        *_server(provenance),
        "## Requests",
        *_requests(reduction, script),
        *_outcome(reduction),
        "## To reproduce",
        f"Start the server, and run the attached `{script}`. It needs only Python 3.9 or later, and exits 1 if "
        f"{_SIGNS[reduction.symptom]}, 0 if not, and 2 on an error. `--api-key-env NAME` gives it a key.",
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


def _title(reduction: Reduction) -> str:
    if reduction.lasts:
        return "after some traffic, a request that was answered well no longer is"
    return _TITLES.get(reduction.reason) or code_span(reduction.reason)


def _summary(reduction: Reduction) -> str:
    divergence, others = reduction.divergence, len(reduction.members) - 1
    request = f"Request {divergence.member + 1} " + ("of the last step" if reduction.earlier else "below")
    beside = f" beside {counted(others, 'other request')}" if others else ""
    problem = code_span(shortened(divergence.problem or "", 500))
    setting = {
        Reason.BATCH_DEPENDENT: beside,
        Reason.CACHE_DEPENDENT: " once its prefix is cached",
        Reason.NOT_REPEATABLE: " when it is sent again",
        Reason.STREAM_DIFFERS: " when it is streamed",
        Reason.CORRUPTED: f"{beside or ' as sent below'}, further apart than rounding explains",
    }.get(reduction.reason, f" as sent below ({code_span(reduction.reason)})")
    where = f"They diverge at {divergence.place}, counted from 0."
    if divergence.place.startswith("its "):
        where = f"The difference: {problem}." if divergence.problem else f"They differ in {divergence.place}."
    what = {
        "invalid": f"{request} gets an invalid reply{beside}: {problem}.",
        "error": f"{request} fails{beside}: {problem}.",
        "crash": f"The server dies of the {counted(reduction.now.requests, 'request')} below.",
    }.get(reduction.symptom, f"{request} gives one output alone and another{setting}. {where}")
    return f"{what} {_frequency(reduction)}"


def _frequency(reduction: Reduction) -> str:
    if reduction.lasts and reduction.is_recorded:
        return (
            "It had been answered well at first, and then failed each time that it was sent alone. The earlier steps "
            "stand for the traffic in between, and were not shown to be enough."
        )
    if reduction.is_recorded:
        again = f"recurred in 0 of {reduction.tries} tries" if reduction.tries else "was not confirmed"
        rarity = (
            f" In the run, about 1 in {reduction.one_in:,} requests under load failed." if reduction.one_in > 1 else ""
        )
        return f"That happened in the run, and {again}. These steps may not be enough, or not all be needed.{rarity}"
    if reduction.tries:
        return f"It reproduced in {reduction.reproduced} of {reduction.tries} tries."
    return "It recurred while it was being shrunk, and could not be confirmed afterwards."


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
    steps = [*reduction.earlier, reduction.steps[-1]]
    target = reduction.members[reduction.divergence.member]
    blocks = [
        _shown(f"For comparison, alone ({at})", each) for at, each in enumerate(target.sources[:_MAX_REQUESTS], 1)
    ]
    is_cut = len(steps) > _MAX_STEPS or len(reduction.members) > _MAX_REQUESTS
    for number, step in [*enumerate(steps, 1)][-_MAX_STEPS:]:
        places = set(range(len(step.members) if len(step.members) <= _MAX_REQUESTS else _SHOWN_OF_MANY))
        if number == len(steps):
            blocks += [_shown("First, to fill the cache", each) for each in reduction.fills]
            places.add(reduction.divergence.member)
        elif reduction.is_recorded and reduction.symptom != "crash":
            places = {0} if step.times == len(step.members) == 1 else set()
        is_cut |= len(places) < len(step.members)
        if reduction.earlier:
            blocks.append(f"## Step {number}: {_manner(step)}")
        blocks += (
            _shown(f"Request {at + 1}{_when(step.members[at])}", step.members[at].together) for at in sorted(places)
        )
    yield code_block("\n\n".join(blocks))
    compares, is_timed = target.alone is not None, any(each.timing.follows for each in reduction.members)
    notes = {
        "The server stays damaged until it is started again.": reduction.lasts,
        "Each step begins when the one before has ended.": bool(reduction.earlier),
        f"{reduction.width} are in flight at a time.": reduction.width < len(reduction.members) and not is_timed,
        f"`{script}` holds all {sum(len(step.members) for step in reduction.steps):,}.": is_cut,
        "Alone, a request is not streamed.": compares and any(each.together.streamed for each in reduction.members),
        "Every try has fresh cache salts.": reduction.salt is not None,
        "The prefix cache is emptied before the lone requests and before the others.": reduction.resets_cache,
    }
    if sentences := [note for note, applies in notes.items() if applies]:
        yield " ".join(sentences)


def _shown(label: str, request: WireRequest) -> str:
    """A long prompt must not hide the fields after it."""
    body = _LONG_VALUE.sub(lambda found: f"{found[0][:150]} … {found[0][-100:]}", request.body)
    return f"# {label}\nPOST {request.path}\n{shortened(body, _MAX_CHARACTERS)}"


def _manner(step: ShrunkStep) -> str:
    said = {
        counted(len(step.members), "request"): True,
        f"{step.width} at a time": step.width < len(step.members),
        f"sent {step.times:,} times over": step.times > 1,
        "sharing the prefix cache with other such steps": step.cache == "Kept",
    }
    return ", ".join(words for words, applies in said.items() if applies)


def _when(member: ShrunkRequest) -> str:
    timing = member.timing
    delay = f"{timing.delay * 1000:g} ms after"
    said = {
        f"sent when request 1 has {counted(member.release_at or 0, 'token')}": member.release_at,
        f"sent {delay if timing.delay else 'when'} the one before has ended": timing.follows,
        f"sent {delay} the start": timing.delay and not timing.follows,
        f"hung up on after {(timing.hang_up_after or 0) * 1000:g} ms": timing.hang_up_after is not None,
        f"hung up on after {counted(timing.hang_up_at or 0, 'event')}": timing.hang_up_at,
    }
    return "".join(f", {words}" for words, applies in said.items() if applies)


def _outcome(reduction: Reduction) -> Iterator[str]:
    divergence = reduction.divergence
    if reduction.symptom == "crash":
        yield from ("## What happened", code_block(shortened(divergence.problem or "", 2 * _MAX_CHARACTERS)))
    elif reduction.symptom in ("differs", "damaged"):
        yield from (f"## Output of request {divergence.member + 1}", *_outputs(reduction))
    elif (output := divergence.output) and (reply := output.body or _reply_text(output)):
        yield from (f"## Reply to request {divergence.member + 1}", code_block(shortened(reply, _MAX_CHARACTERS)))


def _reply_text(output: Output) -> str:
    """Empty for embeddings, whose numbers would tell a reader nothing."""
    parts = ({"text": each.text, "reasoning": each.reasoning} for each in output.choices if not output.embeddings)
    lines = []
    for choice, texts in zip(output.choices, parts, strict=False):
        lines += [f"{name}: {text!r}" for name, text in texts.items() if text is not None]
        lines += (f"tool call: {each.name}({each.arguments})" for each in choice.tool_calls or ())
        lines.append(f"finish reason: {choice.finish_reason}")
    return "\n".join(lines)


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
    if divergence.problem and not divergence.place.startswith("its "):
        sentences.append(f"Here {code_span(divergence.problem)}.")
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

    if reduction.is_recorded:
        return f"Fleet Parity could not shrink this case of {words(reduction.now)}: {code_span(shortfall or '')}."
    caveat = f" It may not be the smallest case: {code_span(shortfall)}." if shortfall else ""
    return f"Fleet Parity shrank this from {words(reduction.was)} to {words(reduction.now)}.{caveat}"
