"""Whether references could have shown a fault at all. Garbage that repeats exactly is no evidence."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from parity_runner.base.wording import counted, listed
from parity_runner.evidence_kinds import EVIDENCE_KINDS, kinds_in
from parity_runner.formats.mismatch import NEAR_TIE
from parity_runner.model.garbage import MIN_DISTINCT_VALUES, why_broken, why_looping
from parity_runner.model.output import Output, first_difference
from parity_runner.plan import WorkloadPlan
from parity_runner.request_kinds.completion import Prompt

_TOKEN_LIKE = re.compile(r"\w{1,4}|\S")
_TOKENS_PER_DISTINCT_ONE = 4
_OWN_START = 4
_MIN_GROUP_SIZE = 6
_BROKEN = "check that the server loads its weights and can take such prompts"
_WEAK = "so a fault could hide; use a real model and longer outputs"


def why_degenerate(workload: WorkloadPlan, references: Mapping[str, Output]) -> str | None:
    """Each length of prompt is judged by itself, since sound outputs for one vouch for no other."""
    kinds = kinds_in(workload.compare)
    biased = {each.key for each in workload.references if "logit_bias" in each.input.features}
    for request, output in references.items():
        if request not in biased and (cause := why_broken(output)):
            return f"the reference of {request} is garbage: {cause}; {_BROKEN}"
    if workload.compares_whole_replies:
        return _why_replies_are_plain(workload, references)
    # Such a kind shows a fault where no token changes, unless it is the same whatever the prompt.
    bitwise = [kind for kind in kinds if kind.is_bitwise]
    advice = _WEAK + ("" if bitwise else ", or add logprobs to compare")
    synthetic = all(isinstance(each.input, Prompt) and each.input.given is None for each in workload.references)
    for group in _groups(workload, references):
        flat = [kind.why_degenerate(group) for kind in bitwise]
        if flat and len(flat) == len(kinds) and all(flat):
            return f"{_where(workload, group)}{flat[0]}"
        if cause := _why_plain(group, excused=None in flat, synthetic=synthetic):
            return f"{_where(workload, group)}{cause}, {advice}"
    every = [*references.values()]
    if len(every) == len(workload.references) and all(kind.why_degenerate(every) for kind in bitwise):
        cause = _few_tokens(every, MIN_DISTINCT_VALUES)
        return cause and f"{cause}, {advice}"
    return None


def _why_replies_are_plain(workload: WorkloadPlan, references: Mapping[str, Output]) -> str | None:
    """Real requests may rightly get short or equal answers, so only what holds for a whole route or length counts."""
    groups: dict[str, dict[str, Output]] = defaultdict(dict)
    for request in workload.references:
        output, features = references.get(request.key), request.input.features
        # A field may dictate the reply, and two related requests may ask the same.
        if output and not request.relation and (len(features) <= 1 or not workload.is_generated):
            for name in (f"to {features[0]}" if features else "", f"of about {_magnitude(output):,} tokens", ""):
                groups[name].setdefault(output.input_sha256, output)
    for name, group in groups.items():
        outputs, which = [*group.values()], f"requests {name}".strip()
        if cause := EVIDENCE_KINDS["reply"].why_degenerate(outputs):
            return cause
        texts = [each for each in outputs if not each.embeddings]
        is_scored = any(each.logprobs for each in texts) and not EVIDENCE_KINDS["logprobs"].why_degenerate(texts)
        if len(texts) > 1 and not any(each.text or each.reasoning or each.tool_calls for each in texts):
            return f"all {len(texts):,} {which} got an empty reply; {_BROKEN}"
        if len(texts) < (_MIN_GROUP_SIZE if name else 2):
            continue
        if (
            len({(each.text, each.reasoning, str(each.tool_calls and each.tool_calls[0].arguments)) for each in texts})
            == 1
        ):
            is_short = all(_length(each) < MIN_DISTINCT_VALUES for each in texts)
            if not (is_scored and (is_short or not workload.is_generated) and not why_looping(texts[0])):
                return f"all {len(texts):,} different {which} got the same reply, {_WEAK}"
        long = [each for each in texts if _length(each) >= MIN_DISTINCT_VALUES]
        if len(long) >= min(_MIN_GROUP_SIZE, len(texts)) and all(map(why_looping, long)) and not is_scored:
            return f"all {len(long):,} {which} looped (one: {why_looping(long[0])}), {_WEAK}"
    return None


def _magnitude(output: Output) -> int:
    return int(4 ** ((output.prompt_tokens or 1).bit_length() // 2))


def _groups(workload: WorkloadPlan, references: Mapping[str, Output]) -> Iterator[list[Output]]:
    """For each setting: those of each length of prompt, and then all."""
    settings: dict[object, dict[object, list[Output]]] = defaultdict(lambda: defaultdict(list))
    for request in workload.references:
        if output := references.get(request.key):
            cut = request.input.tokens if isinstance(request.input, Prompt) else None
            length = cut or -(output.prompt_tokens or 0).bit_length()
            settings[request.output_tokens, bool(request.sampling.temperature)][length].append(output)
    for by_length in settings.values():
        yield from by_length.values() if len(by_length) > 1 else ()
        yield [output for group in by_length.values() for output in group]


def _where(workload: WorkloadPlan, group: Sequence[Output]) -> str:
    if len(group) == len(workload.references):
        return ""
    keys = {output.request for output in group}
    cells = (cell.id for cell in workload.cells if any(r.key in keys for wave in cell.waves for r in wave.requests))
    return f"in {listed(cells, limit=3) or workload.name}, for {listed(sorted(keys), limit=1)}, "


def _why_plain(group: Sequence[Output], *, excused: bool, synthetic: bool) -> str | None:
    """A weak model's own loops and stock phrases are `excused` by its log-probs.

    One output for all prompts is not, unless it is no loop and they are the user's, which may share a template.
    """
    outputs = [*{each.input_sha256: each for each in group if each.tokens or each.text}.values()]
    length, count = sum(map(_length, outputs)), len(outputs)
    if length < MIN_DISTINCT_VALUES:
        return None
    same = _commonest((each.text, *(each.tokens or ())) for each in outputs)
    few = count > 1 and _few_tokens(outputs, min(MIN_DISTINCT_VALUES, length // _TOKENS_PER_DISTINCT_ONE))
    # Short answers are often equal.
    long = length >= MIN_DISTINCT_VALUES * count
    if same == count > 1 and (few or not excused or (synthetic and long)):
        return f"all {count:,} different prompts got the same output" + (f", and {few}" if few else "")
    if excused:
        return None
    tails = (each[_OWN_START:] for each in map(_tokens, outputs) if len(each) >= _OWN_START + MIN_DISTINCT_VALUES)
    if (same := max(same * long, _commonest(map(tuple, tails)))) > 1 and 2 * same > count:
        return f"{same:,} of {count:,} different prompts got the same output, apart from a few tokens"
    looping = [cause for each in outputs if (cause := why_looping(each))]
    if len(looping) >= min(2, count) and 4 * len(looping) > count:
        return f"{len(looping):,} of {counted(count, 'reference')} looped (one: {looping[0]})"
    return few or None


def _commonest(values: Iterable[Hashable]) -> int:
    return max(Counter(values).values(), default=0)


def _tokens(output: Output) -> Sequence[int | str]:
    return output.tokens or _TOKEN_LIKE.findall(output.text or "")


def _few_tokens(outputs: Sequence[Output], least: int) -> str | None:
    distinct = {token for output in outputs for token in _tokens(output)}
    length = sum(map(_length, outputs))
    if len(distinct) < least <= length:
        return f"the references hold only {counted(len(distinct), 'distinct token')} in {length:,}"
    return None


def _length(output: Output) -> int:
    return (output.token_count or len(_tokens(output))) if output.tokens or output.text else 0


def why_damaged(output: Output, reference: Output, neighbours: Sequence[Output]) -> str | None:
    """Why no rounding can have made this of its reference. `neighbours` are the other requests' references."""
    if not why_broken(reference) and (cause := why_broken(output)):
        return cause
    if output.text != reference.text and _length(output) >= MIN_DISTINCT_VALUES and not why_looping(output):
        return next((f"it is the reply to {each.request}" for each in neighbours if each.text == output.text), None)
    return None


def looks_damaged(output: Output, reference: Output) -> bool:
    """It is empty, loops from where it diverges, or scores the same token far otherwise. Rounding seldom does that."""
    diverges_at = first_difference(_tokens(reference), _tokens(output))
    scores = islice(zip(reference.logprobs or (), output.logprobs or (), strict=False), diverges_at)
    # Without IDs, the place of a token is only a guess.
    aligned = output.tokens or diverges_at is None
    if aligned and any(old is not None and new is not None and abs(old - new) > 2 * NEAR_TIE for old, new in scores):
        return True
    if diverges_at is None:
        return False
    empty = not (output.text or "").strip() and bool((reference.text or "").strip())
    return empty or bool(why_looping(output, after=diverges_at) and not why_looping(reference, after=diverges_at))
