"""Makes repro.py: the text of script.py, with one reduction's data in place of its empty CASE."""

from importlib.resources import files
from pprint import pformat

from parity_runner.engines import ENGINES
from parity_runner.formats.shrink import Reduction
from parity_runner.model.verdict import Reason

SETTINGS = {Reason.BATCH_DEPENDENT: "together", Reason.CACHE_DEPENDENT: "cached", Reason.NOT_REPEATABLE: "again"}

_EMPTY = "CASE: dict[str, Any] = {}"
_TRIES = 5
"""For a wave that differed every time. A rarer fault gets more, in proportion."""


def render_program(reduction: Reduction, engine_name: str) -> str:
    engine = ENGINES[engine_name]
    stored = reduction.plain()
    may_end_early = reduction.members[0].together.output_tokens is None
    case = {
        "engine": engine_name,
        "setting": SETTINGS[reduction.reason],
        **{key: stored[key] for key in ("members", "fills", "width", "compare", "salt", "sharesSalt")},
        "reset": engine.reset_path if reduction.resets_cache else None,
        "reply": engine.reply_map._asdict(),
        "finishes": [engine.full_length, *(("stop", "eos", "word") if may_end_early else ())],
        "tries": _TRIES * (reduction.tries or _TRIES) // (reduction.reproduced or 1),
    }
    # The repr of JSON values is a literal, whatever their strings hold.
    literal = pformat(case, width=116, sort_dicts=False).replace("\n", "\n    ")
    before, after = files(__package__).joinpath("script.py").read_text(encoding="utf-8").split(_EMPTY)
    return f"{before}CASE: dict[str, Any] = (\n    {literal}\n){after}"
