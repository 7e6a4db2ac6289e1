"""Makes up replies as they come over the wire, reads them with the real client, and puts them into a bundle."""

import json

from parity_runner.base.redaction import Redactor
from parity_runner.client.replies import Exchange, output_of
from parity_runner.client.transport import Trace
from parity_runner.engines import ENGINES
from parity_runner.formats.records import WaveRecord
from parity_runner.model.calls import Call


def read(request, payload, reply, *, engine="vllm", streamed=False, status=200):
    """`reply` is a JSON value, or bytes."""
    body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
    chunks = [b"data: %b\n\n" % body, b"data: [DONE]\n\n"] if streamed and not payload.is_binary else [body]
    fixed = payload.has_fixed_length and engine != "openai"
    call = Call(payload, request.output_tokens, fixed, streamed, True, request.sampling, 0, None, None, "Isolated")
    trace = Trace(sent=1.0, ended=2.0, status=status, chunks=chunks, arrivals=[1.5] * len(chunks))
    return output_of(Exchange(request.key, payload.sha256, call, trace, 1.0, None), ENGINES[engine], 0, Redactor())


def chat(content=None, *, finish="stop", tokens=20, streamed=False, others=(), index=0, **message):
    said = {"role": "assistant", "content": content, **message}
    choice = {"index": index, "delta" if streamed else "message": said, "finish_reason": finish}
    return {"choices": [choice, *others], "usage": {"prompt_tokens": 9, "completion_tokens": tokens}}


def tool_call(arguments, name="record", **fields):
    return {"id": "call-1", "type": "function", "function": {"name": name, "arguments": arguments}} | fields


def replace_outputs(bundle, change):
    for file in sorted(bundle.glob("blocks/*/*/records-*.jsonl")):
        records = [WaveRecord.model_validate_json(line) for line in file.read_bytes().splitlines()]
        changed = (each.model_copy(update={"outputs": [change(each, o) for o in each.outputs]}) for each in records)
        file.write_text("".join(each.model_dump_json(exclude_defaults=True) + "\n" for each in changed))
