"""The election, against an API that refuses, hangs and comes back. Its intervals are shortened."""

import asyncio

import pytest

from parity_operator.kube import leadership
from parity_operator.kube.api import ApiError
from parity_operator.kube.leadership import Election
from tests.operator.store import clone


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, seconds in {"DURATION": 1.5, "STEP_DOWN": 0.5, "RETRY": 0.01, "CALL": 0.1}.items():
        monkeypatch.setattr(leadership, f"_{name}_SECONDS", seconds)


class Replicas:
    def __init__(self):
        self.lease = None
        self.trouble = {}
        self.log = []

    def start(self, name):
        async def api(method, path, body=None):
            if self.trouble.get(name) == "hang":
                await asyncio.Event().wait()
            if self.trouble.get(name) == "refuse":
                raise ApiError(None, "connection refused")
            if method == "GET" and self.lease is None:
                raise ApiError(404, "not found")
            if method != "GET":
                self.lease = clone(body)
            return clone(self.lease)

        async def lead():
            self.log.append(f"{name} leads")
            try:
                await asyncio.Event().wait()
            finally:
                self.log.append(f"{name} stops")

        return asyncio.create_task(Election(api, "namespace", "lease", name).run(lead))

    async def until(self, entries):
        async with asyncio.timeout(60):
            while len(self.log) < entries:
                await asyncio.sleep(0.01)


@pytest.mark.parametrize("trouble", ["hang", "refuse"])
def test_a_leader_that_is_cut_off_stops_before_another_starts_and_can_lead_again(trouble):
    async def scenario():
        replicas = Replicas()
        first = replicas.start("a")
        await replicas.until(1)
        second = replicas.start("b")
        replicas.trouble["a"] = trouble
        await replicas.until(3)
        replicas.trouble.clear()
        second.cancel()
        await replicas.until(5)
        first.cancel()
        await asyncio.wait([first, second])
        return replicas

    replicas = asyncio.run(scenario())

    assert replicas.log == ["a leads", "a stops", "b leads", "b stops", "a leads", "a stops"]
    assert replicas.lease["spec"]["holderIdentity"] is None
