"""Neither a signal nor the total time-out waits for a store that is down."""

import asyncio
import math
import os
import signal
import socket
import threading

import pytest

from parity_runner.base import signals
from parity_runner.base.errors import StoreUnavailable
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.bundle import waiting
from parity_runner.bundle.store import Store
from testbed.minio import minio
from tests.support.cli import COULD_NOT_RUN
from tests.support.specs import arm, experiment


@pytest.fixture(params=["refuses", "hangs"])
def broken(request, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(waiting, "_GRACE_SECONDS", 0.2 if request.param == "hangs" else math.inf)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if request.param == "hangs":
            listener.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        yield "s3://bucket/x"
    signals.forget_signals()


def test_a_signal_ends_a_wait_that_has_no_limit(broken):
    async def work():
        await asyncio.sleep(0)
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGTERM]).start()
        Store(broken, retry_timeout=math.inf).put("file", b"data")

    with pytest.raises(StoreUnavailable, match="since the command was interrupted"):
        run_until_signalled(work())


def test_so_does_a_deadline_and_nothing_follows_an_abandoned_call(broken, monkeypatch):
    store = Store(broken, retry_timeout=math.inf, deadline=0)

    with pytest.raises(StoreUnavailable, match=r"since timeouts\.total has passed"):
        store.paths()
    monkeypatch.setattr(waiting.threading, "Thread", None)
    with pytest.raises(StoreUnavailable, match=r"since timeouts\.total has passed"):
        store.put("manifest.json", b"")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as store:
        yield store


def test_a_run_that_is_stopped_in_an_outage_resumes_after_it(lab, store):
    url, document = f"s3://{store.bucket}/stopped", experiment(arm("a", lab.stall("start=2,batch=2")))
    with lab.stalled_run(document, out=url, env=store.env) as process:
        store.stop()
        lab.release()
        process.terminate()
        assert process.wait() == COULD_NOT_RUN
    store.start()

    assert lab.survivors() == []
    lab.run(document, out=url, env=store.env).assert_verdict("Pass")


def test_a_store_that_answers_is_still_used_past_the_deadline(store, monkeypatch):
    for name, value in store.env.items():
        monkeypatch.setenv(name, value)
    late, data = Store(f"s3://{store.bucket}/late", deadline=0), os.urandom(3 << 20)

    late.put("file", data)
    late.put("empty", b"")

    assert (late.paths(), late.get("file"), late.get("empty")) == (["empty", "file"], data, b"")
