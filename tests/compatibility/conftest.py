"""The stored evidence, unpacked."""

import shutil

import pytest

from testbed.compatibility import STORED


@pytest.fixture
def unpack(tmp_path):
    def unpacked(file, name=None):
        shutil.unpack_archive(file, directory := tmp_path / (name or file.stem))
        return directory

    return unpacked


@pytest.fixture(params=sorted(STORED.glob("evidence/*.zip")), ids=lambda file: file.stem)
def bundle(request, unpack):
    """That of each format and analysis version that there has been."""
    return unpack(request.param) / "bundle"
