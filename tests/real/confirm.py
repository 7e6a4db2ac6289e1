"""Shows batch dependence with nothing but Python's standard library, as a check on what the product reports.

It decodes each prompt alone, twice, and then all of them at once. It prints the lone outputs and the prompts whose
output changed, and exits 1 if any did, 0 if none did, or 3 if even a lone output did not repeat.
"""

import argparse
import json
import sys
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(url, **body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with _DIRECT.open(request, timeout=300) as reply:
        return json.load(reply)


def vllm(url, prompt, length):
    (choice,) = post(
        f"{url}/v1/completions",
        prompt=prompt,
        max_tokens=length,
        temperature=0,
        ignore_eos=True,
        logprobs=1,
        cache_salt=uuid.uuid4().hex,
    )["choices"]
    return choice["logprobs"]["token_logprobs"]


def sglang(url, prompt, length):
    sampling = {"max_new_tokens": length, "temperature": 0, "ignore_eos": True}
    reply = post(
        f"{url}/generate", input_ids=prompt, sampling_params=sampling, return_logprob=True, cache_salt=uuid.uuid4().hex
    )
    return [logprob for logprob, _, _ in reply["meta_info"]["output_token_logprobs"]]


def llama(url, prompt, length):
    settings = {"n_predict": length, "temperature": 0, "ignore_eos": True, "n_probs": 1, "cache_prompt": False}
    return [
        each["logprob"] for each in post(f"{url}/completion", prompt=prompt, **settings)["completion_probabilities"]
    ]


def models(url, listing):
    with _DIRECT.open(f"{url}/api/{listing}", timeout=300) as reply:
        return [each["name"] for each in json.load(reply)["models"]]


def unload(url):
    """Ollama has no other way to keep a request from its prefix cache."""
    while loaded := models(url, "ps"):
        post(f"{url}/api/generate", model=loaded[0], keep_alive=0)
        time.sleep(0.05)


def ollama(url, prompt, length):
    model = models(url, "tags")[0]
    options = {"num_predict": length, "temperature": 0, "repeat_penalty": 1}
    reply = post(
        f"{url}/api/generate", model=model, prompt=prompt, raw=True, stream=False, logprobs=True, options=options
    )
    return [each["logprob"] for each in reply["logprobs"]]


ENGINES = {"vllm": vllm, "sglang": sglang, "llama.cpp": llama, "ollama": ollama}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("url")
    parser.add_argument("prompts", type=json.loads, help="a JSON list of lists of token IDs, or for Ollama of texts")
    parser.add_argument("--tokens", type=int, default=12, help="the length of each output")
    options = parser.parse_args()

    def decode(prompts):
        if options.engine == "ollama":
            unload(options.url)
        with ThreadPoolExecutor(len(prompts)) as threads:
            return list(threads.map(lambda each: ENGINES[options.engine](options.url, each, options.tokens), prompts))

    alone, again = ([decode([prompt])[0] for prompt in options.prompts] for _ in range(2))
    # Requests that are sent together need not meet.
    for _ in range(5):
        if changed := [at for at, output in enumerate(decode(options.prompts)) if output != alone[at]]:
            break
    print(json.dumps({"logprobsAlone": alone, "changedInBatch": changed}))
    return 3 if again != alone else int(bool(changed))


if __name__ == "__main__":
    sys.exit(main())
