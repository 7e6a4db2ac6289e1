"""Slips in --out and in the store's settings get a message, and cost no file."""

import pytest

from tests.support import bundles
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN
from tests.support.specs import experiment


@pytest.mark.parametrize("out", ["s3:/bucket/x", "s3://[x", "~no-such-user/x", "ftp://host/x"])
def test_a_malformed_location_is_bad_input(lab, out):
    lab.run(experiment(), out=out).assert_error(BAD_INPUT, "not a store")


def test_an_endpoint_without_a_scheme_is_named(lab):
    env = {"AWS_ENDPOINT_URL": "127.0.0.1:9", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}

    lab.run(experiment(), out="s3://bucket/x", env=env).assert_error(COULD_NOT_RUN, "AWS_ENDPOINT_URL is not a URL")


def test_files_that_look_like_partial_writes_survive_a_refusal(lab):
    lab.bundle.mkdir()
    (lab.bundle / "invoice #12").write_text("mine")

    lab.run(experiment()).assert_error(BAD_INPUT, "--out")

    assert bundles.contents(lab.bundle) == {"invoice #12": b"mine"}
