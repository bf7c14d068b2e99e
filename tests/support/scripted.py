"""Runs a request with a real vocabulary and template, and a model that follows a script."""

import re
from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from booster_core import Answer, BoosterError, GenerateRequest, Limits, ModelSettings, Sampling
from booster_core._contracts.prefix_store import Origin
from booster_core._hooks.registry import Plugins
from booster_core._text.tokenizer import unescape
from booster_core._worker.generation import Generation
from booster_core._worker.preparer import RequestPreparer
from support.assets import llama_cpp_models
from support.vocabularies import vocabulary


@cache
def template(name):
    return (llama_cpp_models() / f"templates/{name}.jinja").read_text()


@cache
def with_controls(name, *controls, ends=()):
    """A real vocabulary with more control tokens, for models whose own is not at hand."""
    base = vocabulary(name)
    ids = {text: len(base.pieces) + at for at, text in enumerate(controls)}
    control = re.compile(f"({'|'.join(map(re.escape, controls)) or '(?!)'})")

    def encode(text):
        parts = filter(None, control.split(text))
        return [t for part in parts for t in ([ids[part]] if part in ids else base.encode(part))]

    return replace(
        base,
        pieces=[*base.pieces, *map(str.encode, controls)],
        encode=encode,
        control_tokens=base.control_tokens | set(ids.values()),
        end_tokens=base.end_tokens | {ids[text] for text in ends},
        scores=(),
    )


@dataclass
class Run:
    answer: Answer
    events: list
    written: str
    """All that the model's context got after the prompt."""
    steps: int

    @property
    def choice(self):
        return self.answer.choices[0]


class Scripted:
    def __init__(self, vocabulary, source, parameters=10**10, **settings):
        self.vocabulary = vocabulary
        file = SimpleNamespace(metadata={"tokenizer.chat_template": source}, parameters=parameters)
        limits = Limits(context=100_000, cache_tokens=100_000)
        backend = SimpleNamespace(vocabulary=vocabulary, limits=limits)
        settings = ModelSettings(model="scripted", **settings)
        self.preparer = RequestPreparer("scripted", file, settings, backend, Plugins())
        self._ids = {piece: token for token, piece in enumerate(vocabulary.pieces)}
        controls = [vocabulary.pieces[token] for token in vocabulary.control_tokens]
        self._control = re.compile(b"|".join(map(re.escape, filter(None, controls))) or b"(?!)")

    def plan(self, messages="Go.", **fields):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        fields = {"max_tokens": 400, "sampling": Sampling(temperature=0), **fields}
        return self.preparer.prepare(GenerateRequest(messages=messages, **fields), 0.0)

    def prompt(self, messages, **fields):
        return unescape(self.plan(messages, **fields).prompt.text)

    def run(self, script, messages="Go.", rng=None, **fields):
        """The model likes the longest token that goes on with the script, or with `rng` any.

        Only with `rng` does it spell out a control token that follows other text.
        After the script it likes to end. Where a grammar overrules it, it takes up the script
        again from the start of its next list item.
        """
        plan, events, steps = self.plan(messages, **fields), [], 0
        parts = [part.encode() for part in ([script] if isinstance(script, str) else script)]
        job = Generation(0, Origin(), plan, 0, events.append)
        job.start(0)
        left, seen, goes_on = parts.pop(0), len(job.tokens), True
        while goes_on:
            logits = np.zeros(len(self.vocabulary.pieces), np.float32)
            logits[list(self.vocabulary.end_tokens)] = 1
            control = None if rng else self._control.search(left, 1, 80)
            for n in range(1, min(len(left), 40, control.start() if control else 40) + 1):
                if (token := self._ids.get(left[:n])) is not None:
                    logits[token] = 2 + (rng.random() if rng else n)
            goes_on, steps = job.advance(logits), steps + 1
            fresh, seen = self._bytes(job.tokens[seen:]), len(job.tokens)
            left = left[len(fresh) :] if left.startswith(fresh) else b""
            left = left or (parts.pop(0) if parts else b"")
        if isinstance(events[-1], BoosterError):
            raise events[-1]
        written = self._bytes(job.tokens[plan.prompt.count :]).decode(errors="replace")
        return Run(Answer.gather(events), events, written, steps)

    def _bytes(self, tokens):
        return b"".join(self.vocabulary.pieces[token] for token in tokens)


_MISTRAL = ("[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]")
_FAMILIES = {
    "qwen2.5": ("Qwen-Qwen2.5-7B-Instruct", "qwen2"),
    "qwen3": ("Qwen-Qwen3-0.6B", "qwen35", "<think>", "</think>"),
    "qwq": ("Qwen-QwQ-32B", "qwen2"),
    "hermes": ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "llama-bpe"),
    "qwen3-coder": ("Qwen3-Coder", "qwen35"),
    "llama3.1": ("meta-llama-Llama-3.1-8B-Instruct", "llama-bpe", "<|python_tag|>"),
    "llama3.2": ("meta-llama-Llama-3.2-3B-Instruct", "llama-bpe", "<|python_tag|>"),
    "nemo": ("mistralai-Mistral-Nemo-Instruct-2407", "gpt-2", *_MISTRAL),
    "mistral-small": ("Mistral-Small-3.2-24B-Instruct-2506", "gpt-2", *_MISTRAL),
    "ministral": ("mistralai-Ministral-3-14B-Reasoning-2512", "gpt-2", *_MISTRAL),
    "phi": ("microsoft-Phi-3.5-mini-instruct", "phi-3"),
    "gemma2": ("google-gemma-2-2b-it", "llama-spm"),
}


@cache
def family(name):
    source, *vocabulary_and_controls = _FAMILIES[name]
    return Scripted(with_controls(*vocabulary_and_controls), template(source))
