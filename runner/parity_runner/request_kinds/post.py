"""Any POST, whose reply is kept as bytes."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from parity_runner.model.calls import Call, Dialect, HttpRequest, Payload, ReplyPart, http_error_text


@dataclass(frozen=True)
class Post(Payload):
    name = "post"
    is_binary = True

    path: str
    body: str
    content_type: str

    def hashed(self) -> Any:
        return {"path": self.path, "body": self.body, "content_type": self.content_type}

    def encode(self, call: Call, dialect: Dialect) -> HttpRequest:
        return HttpRequest(self.path, self.body.encode(), self.content_type)

    def decode(self, data: bytes, call: Call, dialect: Dialect) -> ReplyPart:
        with suppress(ValueError, RecursionError):
            if data.lstrip().startswith(b"{") and json.loads(data).get("error"):
                return ReplyPart(error=http_error_text(data))
        return ReplyPart(error=None if data else "the reply is empty")
