"""Prompts from each kind of source reach the server, and the bundle keeps them."""

import hashlib
import json
import os

import pytest

from parity_runner.base.errors import BadInput
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.loader.load import parse
from testbed.minio import minio
from tests.support.cli import BAD_INPUT, parity
from tests.support.specs import arm, experiment

TEXTS = ["The ferry left the harbour before dawn", "Nobody had counted the spoons that year"]
LINES = "".join(f"{text}\n" for text in TEXTS)
TOKEN_IDS = [[70, 71, 72, 73], [80, 81, 82]]


def workload(name, **prompts):
    return {"name": name, "prompts": prompts, "matrix": {"outputTokens": [12], "concurrency": [2]}}


def test_every_source_is_sent_and_kept(lab, tmp_path_factory):
    (lab.directory / "prompts.txt").write_text(LINES)
    table = "\n".join(["Prompt", *TEXTS])
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}, "data": {"p.csv": table}}
    with minio(tmp_path_factory.mktemp("minio")) as store, pytest.MonkeyPatch.context() as patch:
        upload(store, patch, "p.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
        workloads = [
            workload("file", file="prompts.txt"),
            workload("map", configMap={"name": "own", "key": "p.csv"}),
            workload("object", url=f"s3://{store.bucket}/data/p.jsonl"),
            workload("texts", texts=TEXTS),
            workload("ids", tokenIds=TOKEN_IDS),
        ]
        file = lab.write(experiment(workloads=workloads))
        file.write_text(f"{file.read_text()}\n---\n{json.dumps(config_map)}")
        result = parity("run", file, "--out", lab.bundle, "--json", env=store.env)
        absent = lab.write(experiment(workloads=[workload("w", url=f"s3://{store.bucket}/data/absent.txt")]))
        parity("plan", absent, env=store.env).assert_error(BAD_INPUT, "absent.txt: no such object")

    result.assert_verdict("Pass")
    kept = json.loads((lab.bundle / layout.HEADER).read_text())["datasets"]
    rows = [{"prompt": text} for text in TEXTS]
    assert {name: dataset["rows"] for name, dataset in kept.items()} == dict.fromkeys(("file", "map", "object"), rows)
    assert kept["file"]["sha256"] == hashlib.sha256(LINES.encode()).hexdigest()
    inputs = json.loads((lab.bundle / layout.inputs("a")).read_text())["prompts"]
    sent = {tuple(body["prompt"]) for body in lab.bodies()}
    assert sent == set(map(tuple, inputs.values()))
    assert len(sent) == 4
    assert set(map(tuple, TOKEN_IDS)) < sent
    (lab.directory / "prompts.txt").unlink()
    assert parity("verify", lab.bundle).status == 0


def upload(store, patch, name, text):
    for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
        patch.delenv(variable)
    for variable, value in store.env.items():
        patch.setenv(variable, value)
    Store(f"s3://{store.bucket}/data").put(name, text.encode())


def test_a_run_resumes_only_with_the_dataset_that_it_began_with(lab):
    (file := lab.directory / "prompts.txt").write_text(LINES)
    document = experiment(arm("a", lab.stall("start=1,batch=2")), workloads=[workload("own", file="prompts.txt")])
    with lab.stalled_run(document) as process:
        process.terminate()
        process.wait()
    lab.release()

    file.write_text(LINES.replace("spoons", "forks"))
    lab.run(document).assert_error(BAD_INPUT, "another plan")
    file.write_text(LINES)
    lab.run(document).assert_verdict("Pass")


def test_a_missing_file_is_named(lab):
    result = lab.run(experiment(workloads=[workload("own", file="absent.txt")]))

    result.assert_error(BAD_INPUT, "spec.workloads[0]", "absent.txt", "relative to the spec")


@pytest.mark.parametrize("url", ["data/prompts.txt", "s3://bucket", "s3://key:secret@bucket/prompts.txt"])
def test_a_url_must_name_an_object(url):
    with pytest.raises(BadInput, match=r"prompts\.url: is not an object's URL"):
        parse(json.dumps(experiment(workloads=[workload("own", url=url)])).encode(), "spec")


def test_a_config_map_that_is_elsewhere_can_be_planned_and_not_run(lab):
    document = experiment(workloads=[workload("own", configMap={"name": "own", "key": "p.csv"})])
    planned = parity("plan", lab.write(document))

    assert (planned.status, "cannot be counted" in planned.stderr) == (0, True), planned
    lab.run(document).assert_error(BAD_INPUT, "the ConfigMap own", "not in this file")
