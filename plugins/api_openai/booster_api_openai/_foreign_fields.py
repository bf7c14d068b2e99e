"""The fields of OpenAI, llama-server, vLLM, Ollama and OpenRouter that Booster does not honour.

A hint changes no answer, so it is accepted without a word. A feature that Booster lacks would
change the answer, so it is refused unless its value leaves it off. Any field that is neither
honoured nor listed here is accepted, and named in the response's header.
"""

HINTS = frozenset(
    {
        # OpenAI
        *("user", "metadata", "service_tier", "safety_identifier", "prediction"),
        *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
        # llama-server
        *("id_slot", "n_cache_reuse", "n_keep", "n_discard", "backend_sampling"),
        *("timings_per_token", "return_progress", "sse_ping_interval", "verbose"),
        *("speculative.n_max", "speculative.n_min", "speculative.p_min", "speculative.type"),
        # These only tune a sampler whose switch is in LACKING.
        *("dynatemp_exponent", "adaptive_decay"),
        # vLLM
        *("guided_decoding_backend", "priority", "request_id", "session_id", "stream_interval"),
        # Ollama
        *("num_thread", "num_gpu", "main_gpu", "num_batch", "num_keep", "numa", "low_vram"),
        *("use_mmap", "use_mlock", "f16_kv"),
        # OpenRouter
        *("provider", "route", "models", "trace", "cache_control"),
    }
)

# Maps each field to the values that leave its feature off.
LACKING: dict[str, list[object]] = {
    # OpenAI
    "modalities": [["text"]],
    "audio": [],
    "moderation": [],
    "web_search_options": [],
    # llama-server
    "dynatemp_range": [0],
    "adaptive_target": [-1],
    "tfs_z": [1],
    "min_keep": [0, 1],
    "ignore_eos": [False],
    "lora": [[]],
    "grammar_lazy": [False],
    "post_sampling_probs": [False],
    "reasoning_format": ["auto", "deepseek"],
    # vLLM
    "min_tokens": [0],
    "use_beam_search": [False],
    "length_penalty": [1],
    "stop_token_ids": [[]],
    "include_stop_str_in_output": [False],
    "skip_special_tokens": [True],
    "allowed_token_ids": [],
    "bad_words": [[]],
    "logprob_token_ids": [],
    "logits_processors": [[]],
    "prompt_logprobs": [],
    "return_token_ids": [False],
    "return_tokens_as_token_ids": [False],
    "truncate_prompt_tokens": [],
    "repetition_detection": [],
    "chat_template": [],
    "documents": [[]],
    "cache_salt": [],
    # OpenRouter
    "top_a": [0],
    "plugins": [[]],
}
