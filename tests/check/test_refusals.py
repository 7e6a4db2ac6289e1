"""Servers that answer, and will not be checked."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.cli import COULD_NOT_RUN, parity

OPEN_ROUTES = {"/version": (200, {"version": "1"}), "/tokenize": (200, {"tokens": [1, 2]})}
GUARDED = dict.fromkeys(("/v1/models", "/v1/completions"), (401, {"error": "Unauthorized"}))


@contextmanager
def answering(routes):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = routes.get(self.path, (404, {}))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("routes", "flags", "words"),
    [
        (OPEN_ROUTES | GUARDED, [], "wants a key"),
        (OPEN_ROUTES | GUARDED, ["--engine=vllm"], "wants a key"),
        ({"/props": (503, {})}, [], "wait until the server has loaded"),
        ({"/props": (403, {})}, [], "no known engine"),
        ({"/props": (200, b"[" * 100_000)}, [], "no known engine"),
    ],
)
def test_the_obstacle_is_named(routes, flags, words):
    with answering(routes) as url:
        parity("check", url, *flags).assert_error(COULD_NOT_RUN, url, words)
