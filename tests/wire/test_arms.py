"""Arms that only seem to differ always agree, so they are refused."""

import json

import pytest

from parity_runner.base.errors import BadInput
from parity_runner.loader.cluster import cluster_problems
from parity_runner.loader.load import parse
from parity_runner.local.differences import require_different, require_replayable, shell_warnings
from parity_runner.spec.experiment import Spec
from tests.support.cli import BAD_INPUT, FAIL, parity
from tests.support.specs import OTHER_OUTPUT, arm, experiment, server

URL = "http://localhost:8000"
STARTED = {"command": ["serve", "$(PORT)"]}


def document(a, b, **shared):
    return experiment({"name": "a", **a}, {"name": "b", **b}, server={"engine": "vllm", **shared})


def load(a, b, **shared):
    return parse(json.dumps(document(a, b, **shared)).encode(), "x.yaml").spec


def env(**variables):
    return {"env": [{"name": k, "valueFrom" if isinstance(v, dict) else "value": v} for k, v in variables.items()]}


def in_template(**fields):
    return {"podTemplate": {"spec": {"containers": [{"name": "server", **fields}]}}}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *((URL, f"{URL}{path}") for path in ("", "/", "/v1", "/v1/", "//", "/a/..")),
        *((URL, f"http://{host}:8000") for host in ("LocalHost.", "127.0.0.1", "127.1", "[::1]", "0.0.0.0")),
        ("http://chat/a%2Db", "http://CHAT:080/a-b/v1"),
        ("https://[2001:db8::1]", "https://[2001:DB8:0::1]:443"),
    ],
)
def test_two_spellings_of_one_url_are_one_server(one, other):
    with pytest.raises(BadInput, match=r'arms\[1\].url: arms "a" and "b" are one server'):
        load({"url": one}, {"url": other})


REFUSED = {
    "server.url: arms": ({}, {}, {"url": URL}),
    "are one server": ({"model": "m"}, {"model": "m", "expect": "Observe"}, {"url": URL}),
    **{
        f"arms[1].{field}: has no effect": ({}, {"url": URL, field: value}, STARTED)
        for field, value in (
            *{"args": ["--x"], "command": ["x"], "image": "x", "port": 1, "hashPaths": ["/x"]}.items(),
            *(env(X="1") | in_template(workingDir="/")).items(),
        )
    },
    "arms[0].args: has no effect": ({"model": "m", "args": ["--x"]}, {"model": "n"}, {"url": URL}),
    "server.command: has no effect": ({"model": "m"}, {"model": "n"}, {"url": URL, **STARTED}),
    "server.args: has no effect": ({"url": URL}, {"url": "http://localhost:8001"}, {"args": ["--x"]}),
    "ends in the route /v1/completions/": ({"url": f"{URL}/team/v1/completions/"}, {}, STARTED),
    "out of range": ({"url": "http://localhost:99999"}, {}, STARTED),
    "never reads them": ({}, {"args": ["--x"]}, {"command": ["/bin/bash", "-o", "pipefail", "-ec", "serve $PORT"]}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_setting_that_reaches_no_server_is_refused_in_a_file_and_opens_where_it_is_stored(words):
    a, b, shared = REFUSED[words]
    with pytest.raises(BadInput) as refusal:
        load(a, b, **shared)

    assert words in str(refusal.value)
    assert Spec.model_validate(document(a, b, **shared)["spec"]).arm_names == ["a", "b"]


@pytest.mark.parametrize(
    ("a", "b", "shared"),
    [
        ({}, {}, STARTED),
        ({"model": "m"}, {"model": "n"}, {"url": URL}),
        ({"url": URL}, {"url": "http://localhost:8001"}, {}),
        ({"url": f"{URL}/a"}, {"url": f"{URL}/b"}, {}),
        ({}, {"url": URL}, STARTED | {"args": ["--x"]} | env(X="1")),
        ({}, {"url": URL, "apiKeyEnv": "KEY", **env(PART="a", KEY="$(PART)b")}, STARTED),
        ({}, {"args": ["--x"]}, {"command": ["sh", "-c", 'exec serve "$@"', "sh"]}),
        ({}, {"args": ["--x"]}, {"command": ["sh", "serve.sh", "-c", "1024"]}),
    ],
)
def test_sound_arms_load(a, b, shared):
    assert load(a, b, **shared).arm_names == ["a", "b"]


FROM_MAP, FROM_SECRET = ({kind: {"name": "n", "key": "k"}} for kind in ("configMapKeyRef", "secretKeyRef"))


@pytest.mark.parametrize(
    ("a", "b", "shell", "words"),
    [
        ({}, env(X="1"), {"X": "1"}, '"a" would inherit it'),
        (env(X="1"), {}, {"X": "1"}, '"b" would inherit it'),
        ({}, env(X="1", Y="2") | {"args": ["--x"]}, {"X": "True"}, "unset X"),
        ({}, env(X="$(Y)"), {"X": "2", "Y": "2"}, "unset X"),
        ({}, env(X=FROM_MAP), {"X": "1"}, "in place of its valueFrom"),
        ({}, env(X=FROM_MAP), {}, "in place of its valueFrom"),
        ({}, env(X=FROM_SECRET), {"X": "1"}, "the same command and environment"),
        ({"args": ["$(X)"]}, {"args": ["$(Y)"]}, {"X": "1", "Y": "1"}, "the same command and environment"),
        ({"image": "old"}, {"image": "new"}, {}, "differ only in image"),
        ({}, in_template(**env(X="1")), {}, "differ only in podTemplate"),
        ({}, {}, {"X": "1"}, None),
        (env(X="1"), env(X="1"), {"X": "1"}, None),
        ({}, env(X="1"), {}, None),
        ({}, env(X="1"), {"X": "0"}, None),
        (env(X="0"), env(X="1"), {"X": "1"}, None),
        ({}, env(PATH="/new:$(PATH)"), {"PATH": "/bin"}, None),
        ({}, env(HUB=FROM_SECRET) | {"args": ["--x"]}, {"HUB": "1"}, None),
        ({"image": "old"}, {"image": "new", "command": ["new"]}, {}, None),
    ],
)
def test_what_this_machine_would_make_of_two_arms(a, b, shell, words):
    spec = load(a, b, **STARTED)
    if words is None:
        assert require_different(spec, shell) is None
    else:
        with pytest.raises(BadInput, match=words):
            require_different(spec, shell)


def test_what_still_differs_is_a_warning_and_so_is_a_plan_for_a_cluster():
    spec = load({"image": "old"}, {"image": "new", **env(X="1")}, **STARTED)

    inherits, ignores = shell_warnings(spec, {"X": "2"}, for_a_run=True)
    assert ('"a" inherits X' in inherits, "ignores image" in ignores) == (True, True)
    assert shell_warnings(spec, {"X": "2"}, for_a_run=False) == []
    assert "a local run would be refused" in shell_warnings(spec, {"X": "1"}, for_a_run=False)[0]


def test_a_replay_may_start_one_image_s_arm_here_and_not_compare_two():
    spec = load({"image": "old"}, {"image": "new"}, **STARTED)

    require_replayable(spec, {}, {("a", None), ("b", None)})
    with pytest.raises(BadInput, match="the same server on this machine"):
        require_replayable(spec, {}, {("b", "a")})


@pytest.mark.parametrize(
    ("own", "pasted", "lost"),
    [
        ({"args": ["--x"]}, {"args": ["--y"]}, "args"),
        ({"image": "new"}, {"image": "old"}, "image"),
        ({"command": ["new"]}, {"command": ["old"]}, "command"),
        (env(X="1"), env(X="0"), "the variable X"),
        (env(X="1"), env(Y="0") | {"image": "other", "args": ["--y"]}, None),
        (in_template(args=["--x"]), {"args": ["--y"]}, None),
    ],
)
def test_a_pod_template_may_not_undo_an_arm(own, pasted, lost):
    problems = [text for _, text in cluster_problems(load({}, own, image="old", **STARTED, **in_template(**pasted)))]

    assert [f"would not differ in {lost} " in text for text in problems] == [True] * bool(lost)


def test_an_exported_variable_is_refused_by_run_plan_and_replay(lab):
    spec = experiment(arm("a"), arm("b", **env(FAULT=OTHER_OUTPUT)), server=server())
    command = spec["spec"]["server"]["command"]
    command[:0] = ["sh", "-c", 'exec "$@" $FAULT', "sh"]
    shell = {"FAULT": OTHER_OUTPUT}

    lab.run(spec, env=shell).assert_error(BAD_INPUT, "unset FAULT")
    parity("plan", lab.write(spec), env=shell).assert_error(BAD_INPUT, "unset FAULT")
    assert not lab.bundle.exists()
    lab.run(spec).assert_verdict("Fail", "ArmsDiffer")
    parity("replay", lab.bundle, "--yes", env=shell).assert_error(BAD_INPUT, "unset FAULT")
    assert parity("replay", lab.bundle, "--yes", "--times=1").status == FAIL


def test_arms_at_one_url_must_name_different_models(lab, scripted):
    url = scripted()
    default = parity("check", url, "--print-spec", "--json").json["spec"]["server"]["model"]

    def run(**first):
        arms = {"name": "a", **first}, {"name": "b", "model": default}
        gates = {"tolerate": ["DeviceUnproven"]}
        return lab.run(experiment(*arms, server={"engine": "llama.cpp", "url": url}, gates=gates))

    run().assert_error(BAD_INPUT, "are one server")
    run(model="another").assert_verdict("Pass", also=("DeviceUnproven",))
