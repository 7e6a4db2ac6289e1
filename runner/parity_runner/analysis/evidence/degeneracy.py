"""Whether references could have shown a fault at all. Garbage that repeats exactly is no evidence."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from parity_runner.base.wording import counted, listed
from parity_runner.evidence_kinds import EVIDENCE_KINDS, kinds_in
from parity_runner.model.garbage import MIN_DISTINCT_VALUES, rough_length, rough_tokens, why_broken, why_looping
from parity_runner.model.output import Output
from parity_runner.plan import WorkloadPlan
from parity_runner.request_kinds.completion import Prompt

_TOKENS_PER_DISTINCT_ONE = 4
_OWN_START = 4
_MIN_GROUP_SIZE = 6
_BROKEN = "check that the server loads its weights and can take such prompts"
_WEAK = "so a fault could hide; use a real model and longer outputs"


def why_degenerate(workload: WorkloadPlan, references: Mapping[str, Output]) -> str | None:
    if cause := _why_any_is_garbage(workload, references):
        return cause
    if workload.compares_whole_replies:
        causes = (
            _why_replies_are_weak(outputs, name, is_generated=workload.is_generated)
            for name, outputs in _reply_groups(workload, references).items()
        )
        return next(filter(None, causes), None)
    return _why_any_group_is_weak(workload, references)


def _why_any_is_garbage(workload: WorkloadPlan, references: Mapping[str, Output]) -> str | None:
    biased = {each.key for each in workload.references if "logit_bias" in each.input.features}
    for request, output in references.items():
        if request not in biased and (cause := why_broken(output)):
            return f"the reference of {request} is garbage: {cause}; {_BROKEN}"
    return None


def _reply_groups(workload: WorkloadPlan, references: Mapping[str, Output]) -> dict[str, list[Output]]:
    """The replies to distinct requests, by the words for their route or their length of prompt. All have no name."""
    groups: dict[str, dict[str, Output]] = defaultdict(dict)
    for request in workload.references:
        output, features = references.get(request.key), request.input.features
        may_be_dictated = workload.is_generated and len(features) > 1
        # Two related requests may ask the same.
        if output and not request.relation and not may_be_dictated:
            for name in (f"to {features[0]}" if features else "", f"of about {_magnitude(output):,} tokens", ""):
                groups[name].setdefault(output.input_sha256, output)
    return {name: [*group.values()] for name, group in groups.items()}


def _why_replies_are_weak(outputs: Sequence[Output], name: str, *, is_generated: bool) -> str | None:
    """Real requests may rightly get short or equal answers, so only what holds for a whole group counts."""
    if cause := EVIDENCE_KINDS["reply"].why_degenerate(outputs):
        return cause
    texts, which = [each for each in outputs if not each.embeddings], f"requests {name}".strip()
    if len(texts) > 1 and not any(each.text or each.reasoning or each.tool_calls for each in texts):
        return f"all {len(texts):,} {which} got an empty reply; {_BROKEN}"
    if len(texts) < (_MIN_GROUP_SIZE if name else 2):
        return None
    logprobs_vary = any(each.logprobs for each in texts) and not EVIDENCE_KINDS["logprobs"].why_degenerate(texts)
    long = [each for each in texts if rough_length(each) >= MIN_DISTINCT_VALUES]
    if len({_content(each) for each in texts}) == 1:
        is_excused = logprobs_vary and not (is_generated and long) and not why_looping(texts[0])
        if not is_excused:
            return f"all {len(texts):,} different {which} got the same reply, {_WEAK}"
    if not logprobs_vary and len(long) >= min(_MIN_GROUP_SIZE, len(texts)) and all(map(why_looping, long)):
        return f"all {len(long):,} {which} looped (one: {why_looping(long[0])}), {_WEAK}"
    return None


def _content(reply: Output) -> Hashable:
    return reply.text, reply.reasoning, str(reply.tool_calls and reply.tool_calls[0].arguments)


def _magnitude(output: Output) -> int:
    return int(4 ** ((output.prompt_tokens or 1).bit_length() // 2))


def _why_any_group_is_weak(workload: WorkloadPlan, references: Mapping[str, Output]) -> str | None:
    """Each length of prompt is judged by itself, since sound outputs for one vouch for no other."""
    kinds = kinds_in(workload.compare)
    # Such a kind shows a fault where no token changes, unless it is the same whatever the prompt.
    bitwise = [kind for kind in kinds if kind.is_bitwise]
    advice = _WEAK + ("" if bitwise else ", or add logprobs to compare")
    synthetic = all(isinstance(each.input, Prompt) and each.input.given is None for each in workload.references)
    for group in _groups(workload, references):
        why_flat = [kind.why_degenerate(group) for kind in bitwise]
        if bitwise and len(bitwise) == len(kinds) and all(why_flat):
            return f"{_where(workload, group)}{why_flat[0]}"
        if cause := _why_outputs_are_weak(group, excused=None in why_flat, synthetic=synthetic):
            return f"{_where(workload, group)}{cause}, {advice}"
    every = [*references.values()]
    if len(every) == len(workload.references) and all(kind.why_degenerate(every) for kind in bitwise):
        cause = _few_tokens(every, MIN_DISTINCT_VALUES)
        return cause and f"{cause}, {advice}"
    return None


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


def _why_outputs_are_weak(group: Sequence[Output], *, excused: bool, synthetic: bool) -> str | None:
    """A weak model's own loops and stock phrases are `excused` by its log-probs.

    One output for all prompts is not, unless it is no loop and they are the user's, which may share a template.
    """
    outputs = [*{each.input_sha256: each for each in group if each.tokens or each.text}.values()]
    length, count = sum(map(rough_length, outputs)), len(outputs)
    if length < MIN_DISTINCT_VALUES:
        return None
    least_distinct = min(MIN_DISTINCT_VALUES, length // _TOKENS_PER_DISTINCT_ONE)
    few_tokens = _few_tokens(outputs, least_distinct) if count > 1 else None
    equal = _commonest((each.text, *(each.tokens or ())) for each in outputs)
    # Short answers are often equal.
    are_long = length >= MIN_DISTINCT_VALUES * count
    if count > 1 and equal == count and (few_tokens or not excused or (synthetic and are_long)):
        return f"all {count:,} different prompts got the same output" + (f", and {few_tokens}" if few_tokens else "")
    if excused:
        return None
    alike = max(equal if are_long else 0, _commonest(_tails(outputs)))
    if alike > 1 and alike > count / 2:
        return f"{alike:,} of {count:,} different prompts got the same output, apart from a few tokens"
    looping = [cause for each in outputs if (cause := why_looping(each))]
    if len(looping) >= min(2, count) and len(looping) > count / 4:
        return f"{len(looping):,} of {counted(count, 'reference')} looped (one: {looping[0]})"
    return few_tokens


def _tails(outputs: Sequence[Output]) -> Iterator[Hashable]:
    """What follows each one's first tokens, where that is long enough to tell."""
    tails = (tuple(rough_tokens(each)[_OWN_START:]) for each in outputs)
    return (tail for tail in tails if len(tail) >= MIN_DISTINCT_VALUES)


def _commonest(values: Iterable[Hashable]) -> int:
    return max(Counter(values).values(), default=0)


def _few_tokens(outputs: Sequence[Output], least: int) -> str | None:
    distinct = {token for output in outputs for token in rough_tokens(output)}
    length = sum(map(rough_length, outputs))
    if len(distinct) < least <= length:
        return f"the references hold only {counted(len(distinct), 'distinct token')} in {length:,}"
    return None
