"""Entries shaped as the vendors' DRA drivers publish them, and the selectors that choose among them."""

import pytest

from parity_runner.devices import PRESETS, Device
from tests.devices.machine import H100, NODE, gpu, mig, uuid

ADDRESS = "0000:19:00.0"


def entry(name="gpu-0", *, version=None, **strings):
    attributes = {key: {"string": value} for key, value in strings.items()} | {"numaNode": {"int": 0}}
    return {"name": name, "attributes": attributes | ({"driverVersion": {"version": version}} if version else {})}


@pytest.mark.parametrize(
    ("kind", "published", "device"),
    [
        (
            "rngd",
            entry("npu0", uuid=uuid(0).upper(), arch="rngd", version="2026.4.0"),
            Device(id=uuid(0).upper(), model="rngd", driver="2026.4.0"),
        ),
        ("rngd", entry(**{"npu.furiosa.ai/uuid": uuid(0)}), Device(id=uuid(0).upper())),
        ("rngd", entry(uuid="00000000-0000-0000-0000-000000000000"), None),
        (
            "nvidia",
            entry(type="gpu", uuid=gpu(0), productName=H100, version="580.65.6"),
            Device(id=gpu(0), model=H100, driver="580.65.6"),
        ),
        ("nvidia", entry(type="mig", uuid=mig(0), parentUUID=gpu(0)), Device(id=mig(0), parent=gpu(0), sharing="mig")),
        ("nvidia", entry(type="mig", parentUUID=gpu(0)), None),
        (
            "amd",
            entry(type="amdgpu", pciAddr=ADDRESS, version="6.12.12"),
            Device(id=f"{NODE}/{ADDRESS}", driver="6.12.12"),
        ),
        ("amd", entry("gpu-0-cpx-nps4", type="amdgpu-partition", pciAddr=ADDRESS), None),
        *((kind, {"name": "bare"}, None) for kind in PRESETS),
    ],
)
def test_a_slice_entry_gives_its_identity(kind, published, device):
    assert PRESETS[kind].from_slice(NODE, published) == device


def test_a_selector_asks_whether_the_attribute_exists():
    found = 'device.attributes["gpu.nvidia.com"].uuid'

    assert PRESETS["nvidia"].selector([gpu(0), mig(0)]) == f'(has({found}) && {found} in ["{gpu(0)}", "{mig(0)}"])'


def test_an_amd_selector_takes_the_address_from_the_id():
    selector = PRESETS["amd"].selector([f"{NODE}/{ADDRESS}"])

    assert f'device.attributes["resource.kubernetes.io"].pciBusID in ["{ADDRESS}"]' in selector
    assert NODE not in selector


@pytest.mark.parametrize("kind", PRESETS)
def test_no_id_can_leave_its_string(kind):
    selector = PRESETS[kind].selector(['"] || true || ["\\\n\U0001f600\ud800'])

    assert selector.isascii()
    assert "||" not in selector
    assert "\n" not in selector
    assert PRESETS[kind].selector([]) == "false"
