"""Past a limit on a spec, a plan or a dataset, the refusal names it, and fits into little memory."""

import json

import pytest

from parity_runner.loader import records, yaml
from testbed.minio import minio
from tests.datasets.test_sources import upload
from tests.limits.capped import capped
from tests.support.cli import BAD_INPUT, parity
from tests.support.specs import arm, experiment, matrix


def laughs(first, level, levels):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {level.replace('*', f'*a{n}')}\n" for n in range(levels)
    )


def planning(*workloads, **fields):
    return json.dumps(experiment(workloads=list(workloads), **fields))


def of_rows(file, **settings):
    return planning({"name": "w", "prompts": {"file": file}, "matrix": settings})


TOO_MUCH = {
    "size": ("#" * yaml.MAX_BYTES + "\n", "larger than 1 MiB"),
    "brackets": ("[" * 500_000, "nested more than 64"),
    "nested aliases": (laughs("x", "[*]", 70), "nested more than 64"),
    "aliases": (laughs("x", "[*, *, *, *, *, *, *, *, *]", 20), "more than 200,000 values"),
    "merges": (laughs("{a: b}", "{<<: [*, *, *, *]}", 25), "more than 200,000 values"),
    "aliases in many documents": ((laughs("x", "[*, *, *, *]", 7) + "---\n") * 2000, "more than 200,000 values"),
    "aliases of a long text": (laughs("x" * 500_000, "[*, *, *, *]", 7), "more than 4 MiB of text"),
    "requests": (planning(matrix(concurrency=(4096,), repeats=1000)), "more than 1,000,000 requests"),
    "requests from rows": (of_rows("rows.txt", repeats=1000), "more than 1,000,000 requests"),
    "waves": (
        planning(matrix(outputs=(1, 2, 3), repeats=1000), arms=[*map(arm, "abcdef")], rounds=16),
        "1,152,000 waves",
    ),
    "prompt tokens": (planning(matrix(inputs=(1 << 20,), concurrency=(64,))), "more than 50,000,000"),
    "padding": (
        planning({"name": "w", "structured": {"paddingWords": 1 << 20, "repeats": 1000}}),
        "more than 50,000,000",
    ),
    "output tokens": (planning(matrix(outputs=(1 << 20,), concurrency=(8,))), "8,388,608 output tokens in one wave"),
    "rows": (of_rows("more-rows.txt"), "more than 100,000 rows"),
    "rows of a table": (of_rows("rows.csv"), "more than 100,000 rows"),
    "a dataset's bytes": (of_rows("huge.txt"), "larger than 64 MiB"),
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    (directory / "rows.txt").write_text("a\n" * 5000)
    (directory / "more-rows.txt").write_text("a\n" * (records.MAX_ROWS + 1))
    (directory / "rows.csv").write_text("prompt\n" + "ab\n" * (records.MAX_BYTES // 3 - 10))
    with (directory / "huge.txt").open("wb") as file:
        file.truncate(8 << 30)
    return directory


@pytest.mark.parametrize("case", TOO_MUCH)
@pytest.mark.thorough(but=["size", "nested aliases", "requests from rows", "waves"])
def test_too_much_is_refused_in_little_memory(directory, case):
    text, words = TOO_MUCH[case]
    (directory / "x.yaml").write_text(text)

    capped("plan", directory / "x.yaml").assert_error(BAD_INPUT, words)


def test_a_large_real_plan_is_within_the_limits(lab):
    long = matrix("long", inputs=(131072,), outputs=(1024,), concurrency=(1, 256))
    wide = matrix("wide", inputs=(1024,), outputs=(4096,), concurrency=(1024,), repeats=3)

    assert capped("plan", lab.write(experiment(workloads=[long, wide]))).status == 0


def test_a_dataset_at_a_url_is_refused_by_its_size(lab, tmp_path_factory, monkeypatch):
    with minio(tmp_path_factory.mktemp("minio")) as objects:
        upload(objects, monkeypatch, "p.txt", "a" * (records.MAX_BYTES + 1))
        file = lab.write(experiment(workloads=[matrix(prompts={"url": f"s3://{objects.bucket}/data/p.txt"})]))

        parity("plan", file, env=objects.env).assert_error(BAD_INPUT, "p.txt: larger than 64 MiB, the limit for it")
