"""A server that is running already. Nothing is known of its process, its log or its device."""

from urllib.parse import urlsplit

from parity_runner.measure.server import Fate
from parity_runner.records import Launch


class AttachedServer:
    def __init__(self, url: str) -> None:
        # People copy the base URL from an OpenAI client's settings.
        self.url = url.rstrip("/").removesuffix("/v1")

    async def launch(self) -> tuple[str, Launch]:
        return self.url, Launch(
            command=[],
            env={},
            file_hashes={},
            node=urlsplit(self.url).netloc,
            devices=[],
            attached=True,
            device_problem="the server was running already",
        )

    async def fate(self) -> Fate | None:
        return None

    def log(self) -> str:
        return ""
