"""Which values count as secrets, wherever a spec or a command line may hold them."""

import json

import pytest

from parity_operator.decision.owner import parse_spec
from parity_runner.base.errors import BadInput
from parity_runner.base.redaction import Redactor, secrets_by_name, secrets_in_spec
from parity_runner.bundle import opening
from parity_runner.bundle.store import Store
from parity_runner.fleet.changes import changes
from parity_runner.formats.baseline import Profile, Setup
from parity_runner.loader.load import parse
from parity_runner.spec.experiment import ParityExperiment, Spec
from tests.support import bundles
from tests.support.cli import BAD_INPUT, FAIL, parity
from tests.support.specs import BATCH_DEPENDENT, arm, experiment, fault, server

RANDOM = "k7Vq2xR9mZp4w8Lt3nB6"


def stored(tmp_path, document):
    opening.open_bundle(Store(str(tmp_path)), ParityExperiment.model_validate(document), {})
    return (tmp_path / "experiment.json").read_text()


@pytest.mark.parametrize("secret", ["sesame-0123456789", "sesame"])
@pytest.mark.parametrize(
    "name",
    [
        *("OPENAI_KEY", "HF_TOKEN_READ", "HF_TOKEN2", "hfToken", "KEY", "VLLM_API_KEYS", "DB_PASS", "PGPASSWORD"),
        *("MYSQL_PWD", "GITHUB_PAT", "REGISTRY_AUTH", "S3_CREDENTIALS", "SECRET_KEY_BASE", "WANDB_API_KEY_PROD"),
    ],
)
def test_a_variable_is_known_by_its_name(name, secret):
    redact = Redactor(secrets_by_name({name: secret}))

    assert redact.within({name: secret}) == {name: "[redacted]"}
    assert redact(f"{name}='{secret}'") == f"{name}='[redacted]'"


@pytest.mark.parametrize("secret", ["sesame-0123456789", "sesame"])
@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "first-key", "@@", "--seed", "1"],
        ["--api-key=first", "second", "@@"],
        ["--api-key", "first-key,@@"],
        ["--admin_api_key", "@@"],
        ["-hft", "@@"],
        ["--password", "@@ and more"],
        ["--kv-transfer-config", '{"extra": {"user": "me", "password": "@@"}}'],
        ['--config={"apiKeys":["one-key","@@"]}'],
        ["--config", '{"inner": "{\\"secretKey\\": \\"@@\\"}"}'],
        ["--config", "{'redis_password': '@@'}"],
        ["--config.store.password", "@@"],
        ["--options", "host=db,password=@@,ssl=true"],
        ["--header", "Authorization: Bearer @@"],
        ["--cache", "redis://:@@@db:6379/0"],
        ["--cache", "redis://me:p@ss/@@@db:6379/0"],
        ["--model", "https://hub/m.gguf?download=1&token=@@"],
        ["-c", "HF_TOKEN_READ=@@ exec serve"],
        ["-c", "serve --api-key 'one' \\\n  \"@@\" && true"],
        ["-c", 'serve --config "{\\"password\\": \\"@@\\"}"'],
    ],
    ids=" ".join,
)
def test_an_argument_is_known_by_its_place(words, secret):
    words = [word.replace("@@", secret, 1) for word in words]

    assert "sesame" not in str(Redactor(secrets_in_spec(words)).within(words))


@pytest.mark.parametrize("value", [f"sk-{RANDOM}", f"https://{RANDOM}@hub/repo", f"https://blob/x?sv=1&sig={RANDOM}"])
def test_some_are_known_by_their_shape(value):
    assert RANDOM not in Redactor(secrets_by_name({"SETTING": value}))(value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("MAX_TOKENS", "10000000"), ("TOKENIZERS_PARALLELISM", "false"), ("--tokenizer", "org/some-tokenizer")],
        *[("--max-num-batched-tokens", "8192"), ("--tokenizer-mode", "mistral_v3"), ("--eos-token", "<|endoftext|>")],
        *[("--kv-cache-dtype", "fp8_e4m3"), ("KEY_VALUE_CACHE", "quantized"), ("--cache-type-k", "q8_0")],
        *[("CACHE_KEY", "llama-3-8b"), ("--key-cache-dtype", "bfloat16"), ("--experts-per-token", "12345678")],
        *[("HF_TOKEN_PATH", "/run/secrets/hf"), ("--api-key-file", "keys.txt"), ("--ssl-keyfile", "server.key")],
        *[("SSH_KEY", "/home/me/.ssh/id_ed25519"), ("SSH_AUTH_SOCK", "/tmp/agent.1"), ("PWD", "/home/me/work")],
        *[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), ("--api-key", "EMPTY"), ("--api-key-env", "H100NVL_K8S2X_KEY")],
        ("--inject", "drop-token:every=1000"),
        ("--override-kv", "tokenizer.ggml.add_bos_token=bool:false"),
        ("--kv-transfer-config", '{"kv_connector": "NixlConnector", "kv_role": "kv_both", "key": "some-name"}'),
        ("--compilation-config", '{"pass_config": {"fuse": true}, "max_tokens": 12345678, "pad_token": "<|pad|>"}'),
        ("--model", "oci://registry:5000/model:v1@sha256:0123456789abcdef"),
    ],
)
def test_a_setting_stays_readable(name, value):
    assert (secrets_by_name({name: value}), secrets_in_spec([name, value])) == ([], [])


def test_a_short_secret_is_masked_only_beside_its_name():
    words = ["--api-key", "test", "K2", "--served-model-name", "test"]
    redact = Redactor(secrets_in_spec(words))

    assert redact.within(words) == ["--api-key", "[redacted]", "[redacted]", "--served-model-name", "test"]
    assert redact("{'api_key': ['test', 'K2']} a test") == "{'api_key': ['[redacted]', '[redacted]']} a test"


def test_prompts_and_a_pods_own_fields_hold_no_secrets():
    pod = {"spec": {"tolerations": [{"key": "nvidia.com/gpu"}], "volumes": [{"secret": {"secretName": "model-keys"}}]}}
    workloads = [{"name": "w", "prompts": {"texts": [f"Repeat: password={RANDOM}"]}, "matrix": {}}]

    assert secrets_in_spec(experiment(server=server(podTemplate=pod), workloads=workloads)) == []


@pytest.mark.parametrize("secret", ["sesame-0123456789", "sesame"])
def test_a_value_may_be_apart_from_its_flag(tmp_path, secret):
    env = [{"name": "ONE", "value": f"{secret}-1"}, {"name": "TWO", "value": f"{secret}-2"}]
    shared = server("vllm", "--hf-token", "$(ONE)", "--password", "${TWO}", "--api-key", "first", env=env)

    assert "sesame" not in stored(tmp_path, experiment({"name": "a", "args": [secret]}, server=shared))


def test_a_bundle_that_was_begun_with_a_secret_in_clear_resumes(tmp_path, monkeypatch):
    document = experiment(server=server(env=[{"name": "OPENAI_KEY", "value": RANDOM}]))
    with monkeypatch.context() as earlier:
        earlier.setattr(opening, "secrets_in_spec", lambda _: [])
        begun = stored(tmp_path, document)

    assert RANDOM in begun and stored(tmp_path, document) == begun


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://me:sesame@host:8000"},
        {"url": "me:sesame@host:8000"},
        {"url": f"http://me:sesame-{'x' * 80}@host"},
        {"url": "http://host/v1?api_key=sesame"},
        {"args": f"--api-key sesame-{'x' * 80}"},
        {"env": {"OPENAI_KEY": "sesame"}},
        {"env": ["HF_TOKEN=sesame"]},
        {"args": ["--config", {"password": "sesame"}]},
    ],
    ids=str,
)
def test_a_refused_spec_is_not_quoted_with_its_secret(settings):
    document = experiment(server=server() | settings)

    for read in (lambda: parse(json.dumps(document).encode(), "spec.yaml"), lambda: parse_spec(document, Spec)):
        with pytest.raises(BadInput, match=r"\[redacted\]") as raised:
            read()
        assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    "words",
    [
        ["verify", "s3://id:sesame/+x@bucket/x"],
        ["report", "https://me:sesame@host/x"],
        ["report", "https://host/x?sig=sesame"],
        ["plan", "https://me:sesame@host/spec.yaml"],
        ["plan", "spec.yaml", "--token", "sesame"],
        ["check", "http://me:sesame@127.0.0.1:1"],
        ["check", "http://127.0.0.1:1", "--api-key", "sesame-0123"],
        ["check", "http://127.0.0.1:1", "--api-key-env", f"sesame{RANDOM}"],
    ],
    ids=" ".join,
)
def test_nor_is_a_refused_argument(words):
    result = parity(*words)

    assert (result.status, "sesame" in result.output) == (BAD_INPUT, False), result


@pytest.mark.parametrize("faults", [(), (BATCH_DEPENDENT, fault("tell-error:batch=2,stream=1,start=1"))])
def test_a_run_keeps_its_settings_and_none_of_its_secrets(lab, faults):
    variables = {"OPENAI_KEY": "sesame-one", "HF_TOKEN_READ": "sesame-two", "TOKENIZERS_PARALLELISM": "false"}
    settings = server("vllm", env=[{"name": name, "value": value} for name, value in variables.items()])
    # The wrapper's own arguments, which it drops.
    extras = ["--api-key", "sesame-3", "sesame", "--config", '{"password": "sesame-five"}', "--tokenizer", "org/words"]
    settings["command"] = ["sh", "-c", 'echo "$@"; shift 7; exec "$@"', "sh", *extras, *settings["command"]]

    result = lab.run(experiment(arm("a", *faults), server=settings, shrink=True))

    files = bundles.contents(lab.bundle)
    assert [name for name, data in files.items() if b"sesame" in data] == [] and "sesame" not in result.output
    if faults:
        assert result.status == FAIL and b"TOKENIZERS_PARALLELISM=false" in files["repro/bug-report.md"]
        assert b"--tokenizer org/words" in files["repro/bug-report.md"]
    else:
        result.assert_verdict("Pass")


def test_a_secret_that_a_baseline_holds_in_clear_is_no_change_and_is_not_shown():
    def profile(key, flag):
        setup = Setup.model_construct(
            **dict.fromkeys(("image_digest", "engine_version", "model")),
            file_hashes={},
            command=["serve", "--api-key", "[redacted]", key, flag],
            env={"OPENAI_KEY": key},
        )
        return Profile.model_construct(devices=[], setups={"a": setup})

    (change,) = changes(profile(RANDOM, "--old"), profile("[redacted]", "--new"))

    assert (change.before, change.after) == ("--old", "--new")
