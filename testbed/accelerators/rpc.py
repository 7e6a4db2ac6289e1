"""As much of gRPC and protobuf as the kubelet's plugin interfaces need, with fields named by their numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

_VARINT, _DELIMITED = 0, 2

Unary = Callable[[bytes], bytes]
Streaming = Callable[[bytes], Iterator[bytes]]


def field(number: int, *values: bytes | str | int) -> bytes:
    """Several values make a repeated field. A message is the concatenation of its fields."""
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += _varint(number << 3 | _VARINT) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | _DELIMITED) + _varint(len(data)) + data
    return encoded


def fields(message: bytes) -> defaultdict[int, list[Any]]:
    """Each field's values: integers, or the bytes of strings and messages."""
    found: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        value, at = _read_varint(message, at)
        if key & 7 == _DELIMITED:
            found[key >> 3].append(message[at : at + value])
            at += value
        else:
            found[key >> 3].append(value)
    return found


def strings(message: bytes, number: int) -> list[str]:
    return [value.decode() for value in fields(message)[number]]


def serve(
    socket: Path, service: str, unary: Mapping[str, Unary], streaming: Mapping[str, Streaming] | None = None
) -> grpc.Server:
    def with_context(method: Callable[[bytes], Any]) -> Callable[[bytes, object], Any]:
        return lambda request, _: method(request)

    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    for name, method in unary.items():
        handlers[name] = grpc.unary_unary_rpc_method_handler(with_context(method))
    for name, stream in (streaming or {}).items():
        handlers[name] = grpc.unary_stream_rpc_method_handler(with_context(stream))
    server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(service, handlers)])
    socket.parent.mkdir(parents=True, exist_ok=True)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    return server


def ask(socket: Path, method: str, request: bytes) -> None:
    # The kubelet refuses the default authority, which is the socket's path.
    with grpc.insecure_channel(f"unix:{socket}", [("grpc.default_authority", "localhost")]) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
        call(request, timeout=30, wait_for_ready=True)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 0x80:
        return data[at], at + 1
    rest, end = _read_varint(data, at + 1)
    return data[at] & 0x7F | rest << 7, end
