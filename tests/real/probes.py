"""The requests that hold each scripted server to its real engine, and the keys that the product never reads."""

from tests.real.shapes import Probe, chat_probes

_PROMPT = [504, 3575, 282, 4649, 314]
_TOO_LONG = [504] * 2100
_UNREAD = {"id", "created", "model", "system_fingerprint", "total_tokens"}

_VLLM = {"prompt": _PROMPT, "max_tokens": 6, "temperature": 0, "ignore_eos": True, "return_token_ids": True}
_VLLM_SCORED = _VLLM | {"logprobs": 2, "return_tokens_as_token_ids": True}
_USAGE = {"stream": True, "stream_options": {"include_usage": True}}
VLLM = {
    "health": Probe("/health"),
    "version": Probe("/version"),
    "models": Probe("/v1/models", excerpt=True),
    "tokenize": Probe("/tokenize", {"prompt": "A river."}),
    "detokenize": Probe("/detokenize", {"tokens": _PROMPT}),
    "whole": Probe("/v1/completions", _VLLM),
    "logprobs": Probe("/v1/completions", _VLLM_SCORED),
    "logprobs-by-text": Probe("/v1/completions", _VLLM | {"logprobs": 2}),
    "prompt-logprobs": Probe("/v1/completions", _VLLM | {"prompt_logprobs": 0}),
    "stream": Probe("/v1/completions", _VLLM | _USAGE),
    "stream-logprobs": Probe("/v1/completions", _VLLM_SCORED | _USAGE),
    "reset": Probe("/reset_prefix_cache", {}),
    "too-long": Probe("/v1/completions", _VLLM | {"prompt": _TOO_LONG}),
    "too-long-stream": Probe("/v1/completions", _VLLM | _USAGE | {"prompt": _TOO_LONG}),
    "unknown-model": Probe("/v1/completions", _VLLM | {"model": "absent"}),
    "unknown-route": Probe("/props"),
    **chat_probes(),
}
VLLM_UNREAD = _UNREAD | {"text_offset", "rank", "decoded_token"}

_SGLANG = {"input_ids": _PROMPT, "sampling_params": {"max_new_tokens": 6, "temperature": 0, "ignore_eos": True}}
_SGLANG_SCORED = _SGLANG | {"return_logprob": True, "top_logprobs_num": 2, "logprob_start_len": -1}
SGLANG = {
    "ready": Probe("/ready"),
    "server-info": Probe("/server_info", excerpt=True),
    "models": Probe("/v1/models", excerpt=True),
    "tokenize": Probe("/tokenize", {"prompt": "A river."}),
    "whole": Probe("/generate", _SGLANG),
    "logprobs": Probe("/generate", _SGLANG_SCORED),
    "prompt-logprobs": Probe("/generate", _SGLANG | {"return_logprob": True, "logprob_start_len": 0}),
    "stream": Probe("/generate", _SGLANG | {"stream": True}),
    "stream-logprobs": Probe("/generate", _SGLANG_SCORED | {"stream": True}),
    "too-long": Probe("/generate", _SGLANG | {"input_ids": _TOO_LONG}),
    "too-long-stream": Probe("/generate", _SGLANG | {"input_ids": _TOO_LONG, "stream": True}),
    "unknown-route": Probe("/props"),
    **chat_probes(),
}
SGLANG_UNREAD = _UNREAD | {
    *("count", "max_model_len", "retryable", "matched_stop", "reasoning_tokens", "output_token_logprobs_length"),
    *("cached_tokens_details", "weight_version", "weight_versions"),
    # Times.
    *("after_prefill", "api_server_dispatch_finish_ts", "before_queue", "decode_throughput", "e2e_latency"),
    *("first_token_latency", "forward_entry_time", "other_queue", "prefill_finished_time", "prefill_latency"),
    *("queue_time", "request_finished_ts", "request_received_ts", "response_sent_to_client_ts"),
    *("storage_prefetch_wait", "storage_staging_wait"),
}

_LLAMA = {"prompt": _PROMPT, "n_predict": 6, "temperature": 0, "ignore_eos": True, "return_tokens": True}
LLAMA = {
    "health": Probe("/health"),
    "props": Probe("/props", excerpt=True),
    "tokenize": Probe("/tokenize", {"content": "A river.", "add_special": True}),
    "detokenize": Probe("/detokenize", {"tokens": _PROMPT}),
    "whole": Probe("/completion", _LLAMA),
    "logprobs": Probe("/completion", _LLAMA | {"n_probs": 2}),
    "stream": Probe("/completion", _LLAMA | {"stream": True}),
    "stream-logprobs": Probe("/completion", _LLAMA | {"stream": True, "n_probs": 2}),
    "too-long": Probe("/completion", _LLAMA | {"prompt": _TOO_LONG}),
    "too-long-stream": Probe("/completion", _LLAMA | {"prompt": _TOO_LONG, "stream": True}),
    "unknown-route": Probe("/version"),
    # It offers tools only through the model's chat template, and this model's has none.
    **{name: probe for name, probe in chat_probes().items() if "tool" not in name},
}
LLAMA_UNREAD = _UNREAD | {
    *("generation_settings", "has_new_line", "id_slot", "prompt", "stopping_word", "n_ctx", "n_prompt_tokens"),
    *("predicted_ms", "predicted_per_second", "predicted_per_token_ms"),
    *("prompt_ms", "prompt_per_second", "prompt_per_token_ms"),
}
