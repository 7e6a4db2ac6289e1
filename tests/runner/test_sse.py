"""Server-sent events are framed alike wherever the reads happen to end."""

import json
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from parity_runner.client.sse import events

any_pace = settings(deadline=None, database=None, derandomize=True)

AWKWARD = st.sampled_from(["\u2028", "\u2029", "\x85", "\x0b", "\x1c", "\r\n", "한", "😀", "data: ", ":"])
PAYLOADS = st.lists(
    st.lists(AWKWARD | st.characters(codec="utf-8"), max_size=6).map(
        lambda parts: json.dumps("".join(parts), ensure_ascii=False).encode()
    ),
    min_size=1,
    max_size=5,
)
NEWLINES = st.sampled_from([b"\n", b"\r\n", b"\r"])
OTHER_LINES = st.lists(st.sampled_from([b":", b": data: no", b"event: message", b"id: 7"]), max_size=2)


def split(data, stream):
    cuts = data.draw(st.lists(st.integers(0, len(stream))))
    return [stream[start:end] for start, end in pairwise([0, *sorted(cuts), len(stream)])]


def frame(payload, newline, others=(), field=b"data: "):
    return newline.join([*others, field + payload, b"", b""])


@any_pace
@given(st.data(), PAYLOADS, NEWLINES, OTHER_LINES, st.sampled_from([b"data: ", b"data:"]))
def test_events_come_out_whole_at_any_split(data, payloads, newline, others, field):
    stream = b"".join(frame(payload, newline, others, field) for payload in payloads)

    assert [payload for _, payload in events(split(data, stream))] == payloads


@any_pace
@given(st.data(), PAYLOADS)
def test_an_event_is_dated_by_the_read_that_completed_it(data, payloads):
    frames = [frame(payload, b"\n") for payload in payloads]
    chunks = split(data, b"".join(frames))
    read_of_byte = [index for index, chunk in enumerate(chunks) for _ in chunk]

    expected = [read_of_byte[len(b"".join(frames[: count + 1])) - 1] for count in range(len(frames))]
    assert [index for index, _ in events(chunks)] == expected


@any_pace
@given(st.data(), PAYLOADS)
def test_an_event_that_was_cut_off_is_not_delivered(data, payloads):
    frames = [frame(payload, b"\n") for payload in payloads]
    stream = b"".join(frames)[: -data.draw(st.integers(1, len(frames[-1])))]

    assert [payload for _, payload in events(split(data, stream))] == payloads[:-1]


def test_the_data_lines_of_one_event_are_joined():
    assert list(events([b"data: [1,\ndata: 2]\n\n"])) == [(0, b"[1,\n2]")]
