"""The reference of the limits, from the constants that enforce them."""

from generate.markdown import table
from parity_runner import plan
from parity_runner.bundle import store
from parity_runner.client import sse, transport
from parity_runner.formats.plan import MAX_REQUEST_BYTES
from parity_runner.loader import records, yaml
from parity_runner.measure.log import MAX_LOG_BYTES
from parity_runner.spec.experiment import MAX_REQUESTS_PER_BLOCK
from parity_runner.workloads import distance


def _size(size: int) -> str:
    shift, unit = next(each for each in ((30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "B")) if size % (1 << each[0]) == 0)
    return f"{size >> shift} {unit}"


_LIMITS = {
    "input": (
        ("A spec's file", _size(yaml.MAX_BYTES), "Past 256 KiB it needs `kubectl apply --server-side`"),
        ("A spec's nesting", f"{yaml.MAX_DEPTH} levels", ""),
        ("A spec's keys and values", f"{yaml.MAX_VALUES:,}", "An alias counts at its expanded size"),
        ("A spec's text", _size(yaml.MAX_CHARACTERS), "An alias counts at its expanded size"),
        ("Requests per block", f"{MAX_REQUESTS_PER_BLOCK:,}", "References and warm-ups come on top"),
        ("Waves over all blocks", f"{plan.MAX_WAVES:,}", "References and warm-ups come on top"),
        ("The distinct requests, as JSON", _size(MAX_REQUEST_BYTES), "Checked by a run, and not by `parity plan`"),
        ("Prompt tokens", f"{plan.MAX_PROMPT_TOKENS:,}", "Each prompt of a planned length counts once"),
        ("Output tokens of one wave", f"{plan.MAX_WAVE_TOKENS:,}", "Chat replies may end early, and are not counted"),
        ("A distance workload's sequences", f"{distance.MAX_TOKENS:,} tokens", ""),
        ("Scored candidates, over all blocks", f"{plan.MAX_CANDIDATES:,}", "A generated position counts twice"),
        ("A dataset's file", _size(records.MAX_BYTES), "In a ConfigMap and at a URL too"),
        ("A dataset's rows", f"{records.MAX_ROWS:,}", "A CSV or TSV has its header within the first 19 lines"),
    ),
    "server": (
        ("A reply's headers", _size(transport.MAX_HEADER_BYTES), ""),
        ("One event", _size(sse.MAX_EVENT_BYTES), "An event that never ends is stopped by the next limit"),
        ("One reply", _size(transport.MAX_REPLY_BYTES), "Each piece in which it arrives counts 64 bytes more"),
        ("All replies of one wave", _size(transport.MAX_WAVE_BYTES), "They are held until the wave is over"),
        ("A server's log", _size(MAX_LOG_BYTES), "This fails nothing: the beginning and the end are kept"),
    ),
    "bundle": (
        ("The size of all files", _size(store.MAX_BUNDLE_BYTES), "A bundle is not compressed"),
        ("The number of files", f"{store.MAX_FILES:,}", ""),
        ("One file that is read whole", _size(store.MAX_WHOLE_BYTES), "Every `.json` and `.jsonl` file"),
    ),
}


def limits() -> dict[str, list[str]]:
    return {name: table(("What", "At most", "Note"), rows) for name, rows in _LIMITS.items()}
