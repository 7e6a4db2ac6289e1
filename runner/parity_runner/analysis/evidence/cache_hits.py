"""What one wave's record shows of the prefix cache."""

from parity_runner.formats.records import WaveRecord
from parity_runner.model.openings import hit_only_openings


def cached_tokens(record: WaveRecord) -> int:
    return max([record.cache_hits or 0, *(each.cached_tokens or 0 for each in record.outputs if not each.error)])


def is_proven_hit(record: WaveRecord) -> bool:
    """Any two prompts may share their start token."""
    return record.cache == "Hit" and cached_tokens(record) > 1


def must_miss(record: WaveRecord) -> bool:
    return record.cache == "Isolated" and any(each.input.needs_cache_isolation for each in record.requests)


def is_harmless_hit(record: WaveRecord) -> bool:
    """Whether the wave hit only what it had put in the cache itself, or what its prompts open with."""
    if record.compares_whole_replies:
        # Real requests share templates and system prompts, and after a reset only the wave can have left them.
        if record.cache_reset and not record.wave.is_lone:
            return True
        if _hit_only_itself(record):
            return True
    return hit_only_openings(record.outputs, record.shared_openings, record.cache_hits)


def may_hide_a_hit(record: WaveRecord, *, cache_is_off: bool, is_salted: bool) -> bool:
    """For a wave that reported no hit: whether nothing rules one out."""
    if cache_is_off or record.cache_reset or record.cache_hits == 0:
        return False
    if record.compares_whole_replies and is_salted:
        return False
    return any(each.cached_tokens is None and not each.embeddings for each in record.outputs if not each.error)


def _hit_only_itself(record: WaveRecord) -> bool:
    """Choices share their prompt, a request that was preempted finds its own blocks, and embeddings have no salt."""
    several = [each for each in record.outputs if each.other_choices or each.embeddings]
    others = (each for each in record.outputs if not (each.other_choices or each.embeddings))
    return bool(several or record.preemptions) and not any(each.cached_tokens for each in others)
