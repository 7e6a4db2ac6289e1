"""What `parity check` makes of an address, a server's routes and its limits."""

import asyncio

import pytest

from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.engines import ENGINES, IN_DETECTION_ORDER
from parity_runner.engines.engine import ServerTraits
from parity_runner.quickcheck.address import base_url
from parity_runner.quickcheck.load import CheckLoad, choose

MODELS = {"/v1/models": {"data": [{"id": "m", "max_model_len": 4096}, {"id": "adapter", "max_model_len": 512}]}}
VERSION = {"/version": {"version": "1"}}
PROPS = {"/props": {"total_slots": 2, "model_path": "m", "default_generation_settings": {"n_ctx": 256}}}
SGLANG = {"version": "1", "max_running_requests": 8}


def recognized(routes, model=None):
    async def get(path):
        return routes.get(path, {})

    found = ((engine.name, asyncio.run(engine.detect(get, model))) for engine in IN_DETECTION_ORDER)
    return next(((engine, t.model, t.context, t.slots) for engine, t in found if t.recognized), None)


@pytest.mark.parametrize(
    ("routes", "expected"),
    [
        (MODELS | PROPS, ("llama.cpp", "m", 256, 2)),
        (MODELS | {"/version": {"version": "1", "furiosa-llm": {}}}, ("furiosa-llm", "m", 4096, None)),
        (MODELS | {"/server_info": SGLANG}, ("sglang", "m", 4096, 8)),
        (MODELS | {"/get_server_info": SGLANG}, ("sglang", "m", 4096, 8)),
        (MODELS | VERSION, ("vllm", "m", 4096, None)),
        (MODELS | VERSION | {"/server_info": {"vllm_config": ""}}, ("vllm", "m", 4096, None)),
        (VERSION | {"/v1/models": {"data": [{"id": "m"}]}}, ("openai", "m", None, None)),
        ({"/v1/models": {"data": None}}, ("openai", None, None, None)),
        (MODELS | {"/api/version": {"version": "1"}, "/api/tags": {"models": []}}, ("ollama", None, None, None)),
        (MODELS | PROPS | {"/api/tags": {"models": []}}, ("llama.cpp", "m", 256, 2)),
        (VERSION, None),
    ],
)
def test_an_engine_is_known_by_its_routes(routes, expected):
    assert recognized(routes) == expected


def test_a_named_model_brings_its_own_context():
    assert recognized(MODELS | VERSION, "adapter") == ("vllm", "adapter", 512, None)


def test_every_engine_has_a_detector():
    assert {engine.name for engine in IN_DETECTION_ORDER} == set(ENGINES)


@pytest.mark.parametrize(
    ("limits", "speed", "battery"),
    [
        ({}, 30, CheckLoad((24,), 12, 4)),
        ({}, 150, CheckLoad((24, 100), 16, 16)),
        ({}, 1000, CheckLoad((24, 100, 300), 32, 32)),
        ({"slots": 1}, 10, CheckLoad((24,), 12, 2)),
        ({"slots": 6, "context": 256}, 1000, CheckLoad((24, 100), 16, 6)),
        ({"slots": 6, "context": 256, "shares_context": True}, 1000, CheckLoad((24,), 12, 4)),
        ({"context": 30}, 1000, CheckLoad((10,), 15, 4)),
    ],
)
def test_the_battery_fits_the_speed_the_slots_and_the_context(limits, speed, battery):
    assert choose(ServerTraits(True, **limits), speed) == battery


def test_slow_resets_leave_time_for_fewer_waves():
    assert choose(ServerTraits(True), 1000, reset_seconds=0.4) == CheckLoad((24, 100), 16, 16)
    assert choose(ServerTraits(True), 1000, reset_seconds=5) == CheckLoad((24,), 12, 4)


@pytest.mark.parametrize(("speed", "output"), [(10, 24), (100, 50), (5000, 128)])
def test_a_faster_server_needs_longer_outputs_to_show_an_overlap(speed, output):
    assert CheckLoad((24,), 12, 4).long_enough_to_overlap(speed).output == output


def test_a_context_too_short_for_any_battery_is_named():
    with pytest.raises(CouldNotRun, match="8 tokens is too short"):
        choose(ServerTraits(True, context=8), 30)


@pytest.mark.parametrize("typed", ["v1:80", "http://v1:80/", "http://v1:80/v1/", " http://v1:80/v1/chat/completions"])
def test_an_address_is_read_as_it_is_pasted(typed):
    assert base_url(typed) == "http://v1:80"


@pytest.mark.parametrize("typed", ["", "ftp://host", "http://me:hunter2@host", "http://host/?key=hunter2"])
def test_a_bad_address_is_refused_and_not_repeated(typed):
    with pytest.raises(BadInput) as refusal:
        base_url(typed)
    assert "hunter2" not in str(refusal.value)
