"""Whether references could have shown a fault at all. Garbage that repeats exactly is no evidence."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from parity_runner.base.wording import counted, listed
from parity_runner.evidence_kinds import kinds_in
from parity_runner.model.garbage import MIN_DISTINCT_VALUES, why_broken, why_garbage
from parity_runner.model.output import Output
from parity_runner.plan import WorkloadPlan
from parity_runner.request_kinds.completion import Prompt

_TOKEN_LIKE = re.compile(r"\w{1,4}|\S")
_TOKENS_PER_DISTINCT_ONE = 4
_BROKEN = "check that the server loads its weights and can take such prompts"
_WEAK = "so a fault could hide; use a real model and longer outputs"


def why_degenerate(workload: WorkloadPlan, references: Mapping[str, Output]) -> str | None:
    """Each length of prompt is judged by itself, since sound outputs for one vouch for no other."""
    kinds = kinds_in(workload.compare)
    for request, output in references.items():
        if cause := why_broken(output):
            return f"the reference of {request} is garbage: {cause}; {_BROKEN}"
    # Such a kind shows a fault where no token changes, unless it is the same whatever the prompt.
    bitwise = [kind for kind in kinds if kind.is_bitwise]
    advice = _WEAK + ("" if bitwise else ", or add logprobs to compare")
    for group in _groups(workload, references):
        flat = [kind.why_degenerate(group) for kind in bitwise]
        if flat and len(flat) == len(kinds) and all(flat):
            return f"{_where(workload, group)}{flat[0]}"
        if cause := _why_plain(group, excused=None in flat):
            return f"{_where(workload, group)}{cause}, {advice}"
    every = [*references.values()]
    if len(every) == len(workload.references) and all(kind.why_degenerate(every) for kind in bitwise):
        cause = _few_tokens(every, MIN_DISTINCT_VALUES)
        return cause and f"{cause}, {advice}"
    return None


def _groups(workload: WorkloadPlan, references: Mapping[str, Output]) -> Iterator[list[Output]]:
    """Those of each setting; then, of several lengths of prompt, each."""
    settings: dict[object, dict[object, list[Output]]] = defaultdict(lambda: defaultdict(list))
    for request in workload.references:
        if output := references.get(request.key):
            cut = request.input.tokens if isinstance(request.input, Prompt) else None
            length = cut or -(output.prompt_tokens or 0).bit_length()
            settings[request.output_tokens, bool(request.sampling.temperature)][length].append(output)
    for by_length in settings.values():
        yield [output for group in by_length.values() for output in group]
        yield from by_length.values() if len(by_length) > 1 else ()


def _where(workload: WorkloadPlan, group: Sequence[Output]) -> str:
    if len(group) == len(workload.references):
        return ""
    keys = {output.request for output in group}
    cells = (cell.id for cell in workload.cells if any(r.key in keys for wave in cell.waves for r in wave.requests))
    return f"in {listed(cells, limit=3) or workload.name}, for {listed(sorted(keys), limit=1)}, "


def _why_plain(group: Sequence[Output], *, excused: bool) -> str | None:
    """A weak model's own loops and stock phrases are `excused` by its log-probs. One loop for all prompts is not."""
    outputs = [*{each.input_sha256: each for each in group if each.tokens or each.text}.values()]
    length = sum(map(_length, outputs))
    if length < MIN_DISTINCT_VALUES:
        return None
    ((_, same),) = Counter((each.text, *(each.tokens or ())) for each in outputs).most_common(1)
    few = len(outputs) > 1 and _few_tokens(outputs, min(MIN_DISTINCT_VALUES, length // _TOKENS_PER_DISTINCT_ONE))
    if excused and not (few and same == len(outputs)):
        return None
    # Short answers are often equal.
    if same > 1 and (
        same == len(outputs) or (2 * same > len(outputs) and length >= MIN_DISTINCT_VALUES * len(outputs))
    ):
        return f"{same:,} of {len(outputs):,} different prompts got the same output" + (f", and {few}" if few else "")
    garbage = [cause for each in outputs if (cause := why_garbage(each))]
    if 2 * len(garbage) > len(outputs):
        return f"{len(garbage):,} of {counted(len(outputs), 'reference')} looped (one: {garbage[0]})"
    return few or None


def _few_tokens(outputs: Sequence[Output], least: int) -> str | None:
    distinct = {token for output in outputs for token in output.tokens or _TOKEN_LIKE.findall(output.text or "")}
    length = sum(map(_length, outputs))
    if len(distinct) < least <= length:
        return f"the references hold only {counted(len(distinct), 'distinct token')} in {length:,}"
    return None


def _length(output: Output) -> int:
    return (output.token_count or len(_TOKEN_LIKE.findall(output.text or ""))) if output.tokens or output.text else 0


def why_damaged(output: Output, reference: Output, neighbours: Sequence[Output]) -> str | None:
    """Why no rounding can have made this of its reference. `neighbours` are the other requests' references."""
    if reference.text and not (output.text or "").strip() and reference.text.strip():
        return "it is empty"
    if not why_garbage(reference) and (cause := why_garbage(output)):
        return cause
    if output.text != reference.text and _length(output) >= MIN_DISTINCT_VALUES:
        return next((f"it is the reply to {each.request}" for each in neighbours if each.text == output.text), None)
    return None
