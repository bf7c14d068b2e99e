"""Prepares a request for the scheduler: renders and tokenizes it, and starts its samplers.

This runs on side threads, so that a long prompt or a large schema never delays a decode step.
"""

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._contracts.backend import Backend, Seeing
from .._contracts.errors import InvalidRequest, InvalidSettings
from .._contracts.grammar import GrammarEngine
from .._contracts.model_file import ModelFile
from .._contracts.prompt_format import PromptFormatSetup
from .._contracts.request import STANDARD_SAMPLER, GenerateRequest, Sampling
from .._contracts.sampler import Bias, Picker, Sampler, SamplerSetup
from .._contracts.settings import ModelSettings
from .._contracts.validation import brief, suggest
from .._hooks.registry import Plugins
from .._models.request_defaults import merge_sampling
from .._text.chat_renderer import ChatRenderer
from .._text.generic_tools import wording_for
from .._text.normalization import wants_nfc
from .._text.output_format import OutputFormat
from .._text.output_parser import OutputSpec
from .._text.prompts import PromptBuilder
from .._text.structured_output import RequestGrammars, needs_grammars
from .._text.tokenizer import Tokenizer
from .generation import PreparedRequest
from .logit_processors import LogitProcessors, parse_processor_options

# Clients send these values out of habit. They have no effect, so no sampler need honour them.
_NEUTRAL_VALUES: dict[str, tuple[float, ...]] = {
    "temperature": (1,),
    "top_k": (0, -1),
    "top_p": (1,),
    "min_p": (0,),
    "typical_p": (1,),
    "repetition_penalty": (1,),
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
}


class RequestPreparer:
    """Holds one model's prompt format, tokenizer, grammar engine, samplers and logit processors."""

    def __init__(
        self,
        name: str,
        file: ModelFile,
        settings: ModelSettings,
        backend: Backend,
        plugins: Plugins,
    ) -> None:
        self._name, self._settings, self._plugins = name, settings, plugins
        vocabulary = backend.vocabulary
        offer = plugins.get("prompt_format", settings.prompt_format)
        options = offer.parse_options(settings.prompt_options)
        setup = PromptFormatSetup(file=file, vocabulary=vocabulary, options=options)
        prompt_format = offer.factory(setup)
        self.output_format = output = OutputFormat(prompt_format, vocabulary)
        tokenizer = Tokenizer(vocabulary, output.markup, nfc=wants_nfc(file.metadata))
        self.tokenizer = tokenizer
        self.grammar_engine: GrammarEngine = plugins.component("grammar_engine", tokenizer, output)
        wording = wording_for(file.parameters)
        self.prompts = PromptBuilder(
            settings,
            backend.limits.context,
            tokenizer,
            ChatRenderer(prompt_format, output, tokenizer, wording, self.grammar_engine),
            backend if isinstance(backend, Seeing) else None,
            _why_no_images(file, settings, plugins),
        )
        self._samplers: dict[str, Sampler] = {}  # each is made when it is first used
        self._samplers_lock = threading.Lock()
        self._processors = LogitProcessors(plugins, tokenizer.vocabulary)
        try:  # default sampling settings that no request could use should fail the load
            sampling = merge_sampling(Sampling(), settings, Sampling(), Sampling())
            self.prepare(GenerateRequest(prompt_tokens=(0,), sampling=sampling), arrived=0.0)
        except InvalidRequest as error:
            raise InvalidSettings(str(error)) from None

    def prepare(self, request: GenerateRequest, arrived: float) -> PreparedRequest:
        """Raises InvalidRequest for every fault that can be known before generating."""
        prompt, max_tokens = self.prompts.build(request)
        bias = request.sampling.logit_bias or {}
        self.tokenizer.check(bias, "sampling.logit_bias")
        bias = bias | dict.fromkeys(self.tokenizer.vocabulary.banned_tokens, -np.inf)
        spec = OutputSpec(self.output_format, request, prompt)
        grammars = None
        if needs_grammars(request, spec):
            strict_tools = self._settings.strict_tools
            grammars = RequestGrammars(self.grammar_engine, request, spec, strict_tools)
        # Samplers see only real ids, and not the negative stand-ins for image tokens.
        ids = [token for token in prompt.tokens if token >= 0] if prompt.media else prompt.tokens
        return PreparedRequest(
            request=request,
            model=self._name,
            prompt=prompt,
            context=self.prompts.limit(request),
            max_tokens=max_tokens,
            spec=spec,
            grammars=grammars,
            bias=Bias(np.array(list(bias), np.intp), np.array(list(bias.values()), np.float32)),
            pickers=self._start_sampler(request.sampling, ids, max_tokens, request.n),
            arrived=arrived,
        )

    def _start_sampler(
        self, sampling: Sampling, prompt: Sequence[int], max_tokens: int, n: int
    ) -> list[Picker]:
        """One Picker for each of the `n` choices, each with a random stream of its own."""
        name = sampling.sampler or STANDARD_SAMPLER
        with self._samplers_lock:
            try:
                if self._settings.samplings and name not in self._plugins.offers("sampler"):
                    known = [*self._settings.samplings, *self._plugins.offers("sampler")]
                    raise InvalidSettings(f"unknown sampler {brief(name)}; {suggest(name, known)}")
                offer = self._plugins.get("sampler", name)
                options = offer.parse_options(sampling.options or {})
            except InvalidSettings as error:
                raise InvalidRequest(str(error), "sampling.sampler") from None
            if name not in self._samplers:
                self._samplers[name] = offer.factory(self.tokenizer.vocabulary)
        sampler = self._samplers[name]
        for field, neutral in _NEUTRAL_VALUES.items():
            if field not in sampler.honours and getattr(sampling, field) not in (None, *neutral):
                advice = f"leave it out or use {STANDARD_SAMPLER!r}"
                message = f"the sampler {name!r} has no {field}; {advice}"
                raise InvalidRequest(message, f"sampling.{field}")
        seeds = np.random.SeedSequence(None if sampling.seed is None else sampling.seed % 2**64)
        setup = partial(
            SamplerSetup, sampling=sampling, options=options, prompt=prompt, max_tokens=max_tokens
        )
        wanted = parse_processor_options(self._plugins, sampling.processor_options or {})
        pickers = []
        for seed in seeds.spawn(n):
            picker = sampler.start(setup(rng=np.random.default_rng(seed)))
            pickers.append(self._processors.before(picker, wanted, prompt, max_tokens, seed))
        return pickers


def _why_no_images(file: ModelFile, settings: ModelSettings, plugins: Plugins) -> str:
    """The cause and the fix, in case the backend has no vision encoder."""
    if not settings.projector:
        return "this model reads only text; use a vision model, or give it its --projector"
    install = plugins.adviser.for_model(file, plugins.offers("backend"))
    return f"this backend reads only text; {install or 'leave --backend unset'}"
