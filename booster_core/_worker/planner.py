"""Checks a request and turns it into tokens, away from the thread that steps."""

import numpy as np

from .._contracts.backend import Backend
from .._contracts.prompt_format import PromptFormatSetup
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .._errors import InvalidRequest, InvalidSettings
from .._models.model_file import ModelFile
from .._plugins.registry import Plugins
from .generation import Plan
from .prompts import Prompts
from .samplers import Samplers
from .tokenizer import Tokenizer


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
        self.tokenizer = Tokenizer(vocabulary)
        self._control_ids = {
            vocabulary.pieces[token].decode(errors="replace"): token
            for token in vocabulary.control_tokens
        }
        offer = plugins.get("prompt_format", settings.prompt_format)
        options = offer.parse_options(settings.prompt_options)
        form = offer.factory(PromptFormatSetup(file=file, vocabulary=vocabulary, options=options))
        self.prompts = Prompts(settings, backend.limits.context, self.tokenizer, form)
        self._samplers = Samplers(plugins, vocabulary, file.metadata, settings)
        try:  # defaults that no request could use fail now
            self.plan(GenerateRequest(prompt_tokens=(0,)), arrived=0.0)
        except InvalidRequest as error:
            raise InvalidSettings(str(error)) from None

    def plan(self, request: GenerateRequest, arrived: float) -> Plan:
        """Raises InvalidRequest for all that can be known to fail."""
        prompt, max_tokens = self.prompts.fit(request)
        stops = [*request.stop, *prompt.stop]
        sampling = self._samplers.settle(request.sampling)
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
            stops=stops,
            # Control tokens never reach the text, so a stop that names one is found by its id.
            end_tokens=self._vocabulary.end_tokens.union(
                self._control_ids[stop] for stop in stops if stop in self._control_ids
            ),
            bias_tokens=np.array(list(bias), dtype=np.intp),
            bias=np.array(list(bias.values()), dtype=np.float32),
            drops_first_space=self.tokenizer.adds_space and request.messages is not None,
            pickers=self._samplers.start(sampling, prompt.tokens, max_tokens, request.n),
            seeded=sampling.seed is not None,
            arrived=arrived,
        )
