"""Any POST, whose reply is kept as bytes."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from parity_runner.model.calls import Call, Dialect, HttpRequest, Payload, ReplyPart, http_error_text
from parity_runner.model.fields import Line

Route = Annotated[str, Field(pattern=r"^/([A-Za-z0-9._~%=&?-][A-Za-z0-9._~%=&?/-]*)?$", max_length=1024)]
MediaType = Annotated[Line, Field(pattern=r"^[ -~]+$")]


@dataclass(frozen=True)
class Post(Payload):
    name = "post"
    is_binary = True

    path: Route
    body: str
    content_type: MediaType

    def hashed(self) -> Any:
        return {"path": self.path, "body": self.body, "content_type": self.content_type}

    def encode(self, call: Call, dialect: Dialect) -> HttpRequest:
        return HttpRequest(self.path, self.body.encode(), self.content_type)

    def decode(self, data: bytes, call: Call, dialect: Dialect) -> ReplyPart:
        with suppress(ValueError, RecursionError):
            if data.lstrip().startswith(b"{") and json.loads(data).get("error"):
                return ReplyPart(error=http_error_text(data))
        return ReplyPart(error=None if data else "the reply is empty")
