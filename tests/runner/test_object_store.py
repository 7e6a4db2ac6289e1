"""Bundles in a real MinIO."""

import socket

import pytest

from testbed.minio import minio
from tests.support import bundles
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, parity
from tests.support.specs import arm, experiment


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as store:
        yield store


def test_a_run_to_s3_resumes_verifies_and_is_sealed(lab, store):
    url = f"s3://{store.bucket}/runs/resumed"
    document = experiment(arm("a", lab.stall("start=2,batch=2")))
    with lab.stalled_run(document, out=url, env=store.env) as process:
        process.kill()
    lab.release()

    result = lab.run(document, out=url, env=store.env)

    result.assert_verdict("Pass")
    assert len(lab.starts()) == 3
    assert parity("verify", url, env=store.env).status == 0
    assert parity("report", url + "/", "--json", env=store.env).json == result.json
    lab.run(document, out=url, env=store.env).assert_error(BAD_INPUT, "sealed")


def test_a_wrong_bucket_is_named_before_any_server_starts(lab, store):
    result = lab.run(experiment(), out="s3://no-such-bucket/runs", env=store.env)

    result.assert_error(COULD_NOT_RUN, "no-such-bucket", "does not exist")
    assert lab.starts() == []


def test_wrong_credentials_are_named_and_not_printed(lab, store):
    env = store.env | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    result = lab.run(experiment(), out=f"s3://{store.bucket}/refused", env=env)

    result.assert_error(COULD_NOT_RUN, "credentials")
    assert "not-the-secret" not in result.output
    assert lab.starts() == []


def test_missing_credentials_are_named_and_no_metadata_service_is_asked(lab, store):
    with socket.create_server(("127.0.0.1", 0)) as metadata:
        metadata.setblocking(False)
        env = {
            "AWS_ENDPOINT_URL": store.endpoint,
            "AWS_METADATA_ENDPOINT": f"http://127.0.0.1:{metadata.getsockname()[1]}",
        }
        result = lab.run(experiment(), out=f"s3://{store.bucket}/anonymous", env=env)

        with pytest.raises(BlockingIOError):
            metadata.accept()
    result.assert_error(COULD_NOT_RUN, "AWS_ACCESS_KEY_ID")
    assert lab.starts() == []


def test_an_endpoint_that_refuses_connections_is_named(lab, store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = lab.run(experiment(), out="s3://parity/runs", env=store.env | {"AWS_ENDPOINT_URL": endpoint})

    result.assert_error(COULD_NOT_RUN, endpoint)
    assert lab.starts() == []


def test_a_directory_that_cannot_be_made_is_named_before_any_server_starts(lab):
    (lab.directory / "file").touch()
    result = lab.run(experiment(), out=str(lab.directory / "file" / "bundle"))

    result.assert_error(COULD_NOT_RUN, "file/bundle")
    assert lab.starts() == []


def test_an_unknown_kind_of_store_is_bad_input(lab):
    lab.run(experiment(), out="ftp://127.0.0.1/runs").assert_error(BAD_INPUT, "ftp", "s3://")

    assert list(bundles.contents(lab.directory)) == ["experiment.yaml"]
