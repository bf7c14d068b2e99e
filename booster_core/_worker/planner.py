"""Checks a request and turns it into tokens, away from the thread that steps."""

import numpy as np

from .._contracts.backend import Backend, Seeing
from .._contracts.errors import InvalidRequest, InvalidSettings
from .._contracts.model_file import ModelFile
from .._contracts.prompt_format import PromptFormatSetup
from .._contracts.request import GenerateRequest, Sampling
from .._contracts.settings import ModelSettings
from .._hooks.registry import Plugins
from .._models.sampling import merge_sampling
from .._text.form import Forms
from .._text.normalization import wants_nfc
from .._text.output_format import OutputFormat
from .._text.plain_tools import wording_for
from .._text.prompts import Prompts
from .._text.tokenizer import Tokenizer
from .generation import Plan
from .samplers import Samplers


class Planner:
    def __init__(
        self,
        name: str,
        file: ModelFile,
        settings: ModelSettings,
        backend: Backend,
        plugins: Plugins,
    ) -> None:
        self._name = name
        self._vocabulary = vocabulary = backend.vocabulary
        offer = plugins.get("prompt_format", settings.prompt_format)
        options = offer.parse_options(settings.prompt_options)
        form = offer.factory(PromptFormatSetup(file=file, vocabulary=vocabulary, options=options))
        self.output = output = OutputFormat.of(form)
        self.tokenizer = Tokenizer(vocabulary, output.markup, nfc=wants_nfc(file.metadata))
        eyes = backend if isinstance(backend, Seeing) else None
        wording = wording_for(file.parameters)
        self.prompts = Prompts(
            settings, backend.limits.context, self.tokenizer, form, eyes, wording
        )
        self.forms = Forms(self.tokenizer, output, strict=settings.strict_tools)
        self._samplers = Samplers(plugins, vocabulary, settings)
        try:  # defaults that no request could use fail now
            sampling = merge_sampling(Sampling(), settings, Sampling(), Sampling())
            self.plan(GenerateRequest(prompt_tokens=(0,), sampling=sampling), arrived=0.0)
        except InvalidRequest as error:
            raise InvalidSettings(str(error)) from None

    def plan(self, request: GenerateRequest, arrived: float) -> Plan:
        """Raises InvalidRequest for all that can be known to fail."""
        prompt, max_tokens = self.prompts.fit(request)
        text_tokens = (
            [token for token in prompt.tokens if token >= 0] if prompt.media else prompt.tokens
        )
        sampling = request.sampling
        self.tokenizer.check(sampling.logit_bias or (), "sampling.logit_bias")
        bias = (sampling.logit_bias or {}) | dict.fromkeys(self._vocabulary.banned_tokens, -np.inf)
        return Plan(
            request=request,
            model=self._name,
            vocabulary=self._vocabulary,
            prompt=prompt.tokens,
            text=prompt.text,
            dropped_messages=prompt.dropped_messages,
            sampler=sampling.sampler,
            max_tokens=max_tokens,
            form=self.forms.make(request, prompt.opening, [*request.stop, *prompt.stop]),
            media=prompt.media,
            bias_tokens=np.array(list(bias), dtype=np.intp),
            bias=np.array(list(bias.values()), dtype=np.float32),
            pickers=self._samplers.start(sampling, text_tokens, max_tokens, request.n),
            seeded=sampling.seed is not None,
            arrived=arrived,
        )
