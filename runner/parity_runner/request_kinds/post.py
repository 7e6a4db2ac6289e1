"""Any POST, whose reply is kept as bytes."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from parity_runner.model.calls import Call, Dialect, HttpRequest, Payload, ReplyPart, http_error_text
from parity_runner.model.fields import Line

Route = Annotated[str, Field(pattern=r"^/([A-Za-z0-9._~%=&?-][A-Za-z0-9._~%=&?/-]*)?$", max_length=1024)]
MediaType = Annotated[Line, Field(pattern=r"^[ -~]+$")]

_EVENT_WITH_AN_ERROR = re.compile(rb'^data:(?=.*"error")(.*)', re.MULTILINE)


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
        """An error that is the same alone and under load would otherwise match itself."""
        for document in (data, *_EVENT_WITH_AN_ERROR.findall(data)):
            if _is_error(document):
                return ReplyPart(error=http_error_text(document))
        return ReplyPart(error=None if data else "the reply is empty")


def _is_error(document: bytes) -> bool:
    """In the shape of OpenAI, of the older vLLM, or of FastAPI."""
    try:
        found = json.loads(document) if document.lstrip().startswith(b"{") else {}
    except (ValueError, RecursionError):
        return False
    return bool(found.get("error")) or "error" in (found.get("object"), found.get("type")) or [*found] == ["detail"]
