"""Checks a request and turns it into tokens, away from the thread that steps."""

from collections.abc import Callable

import numpy as np

from .._contracts.backend import Backend
from .._contracts.prompt_format import Prompt, PromptFormat, PromptFormatSetup
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .._errors import ContextExceeded, InvalidRequest, InvalidSettings
from .._models.model_file import ModelFile
from .._plugins.registry import Plugins
from .generation import Plan
from .samplers import Samplers
from .tokenizer import Tokenizer

_PIECE_CHARACTERS = 16384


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
        self._settings = settings
        self._context = backend.limits.context
        self._vocabulary = vocabulary = backend.vocabulary
        self.tokenizer = Tokenizer(vocabulary)
        self._control_ids = {
            vocabulary.pieces[token].decode(errors="replace"): token
            for token in vocabulary.control_tokens
        }
        offer = plugins.get("prompt_format", settings.prompt_format)
        options = offer.parse_options(settings.prompt_options)
        self._format: PromptFormat = offer.factory(
            PromptFormatSetup(file=file, vocabulary=vocabulary, options=options)
        )
        self._samplers = Samplers(plugins, vocabulary, file.metadata, settings.sampling)
        try:  # defaults that no request could use fail now
            self.plan(GenerateRequest(prompt_tokens=(0,)), arrived=0.0)
        except InvalidRequest as error:
            raise InvalidSettings(str(error)) from None

    def plan(self, request: GenerateRequest, arrived: float) -> Plan:
        """Raises InvalidRequest for all that can be known to fail."""
        prompt, stops = self._prompt(request)
        wanted = request.max_tokens or self._settings.max_tokens or self._context
        max_tokens = min(wanted, self._context - len(prompt))
        sampling = self._samplers.settle(request.sampling)
        self.tokenizer.check(sampling.logit_bias or (), "sampling.logit_bias")
        bias = (sampling.logit_bias or {}) | dict.fromkeys(self._vocabulary.banned_tokens, -np.inf)
        return Plan(
            request=request,
            model=self._name,
            vocabulary=self._vocabulary,
            prompt=prompt,
            max_tokens=max_tokens,
            stops=stops,
            # Control tokens never reach the text, so a stop that names one is found by its id.
            end_tokens=self._vocabulary.end_tokens.union(
                self._control_ids[stop] for stop in stops if stop in self._control_ids
            ),
            bias_tokens=np.array(list(bias), dtype=np.intp),
            bias=np.array(list(bias.values()), dtype=np.float32),
            drops_first_space=self.tokenizer.adds_space and request.messages is not None,
            pickers=self._samplers.start(sampling, prompt, max_tokens, request.n),
            arrived=arrived,
        )

    def _prompt(self, request: GenerateRequest) -> tuple[list[int], list[str]]:
        tokenizer = self.tokenizer
        if request.prompt_tokens is not None:
            self._check_fit(len(request.prompt_tokens), "prompt_tokens")
            tokenizer.check(request.prompt_tokens, "prompt_tokens")
            return list(request.prompt_tokens), list(request.stop)
        if request.messages is not None:
            field, encode = "messages", tokenizer.encode_rendered
            self._check_fit(len(request.messages), field, "at least ")
            prompt = self._format.render([tokenizer.quote(message) for message in request.messages])
        else:
            field, encode = "prompt", tokenizer.encode
            prompt = Prompt(text=request.prompt or "")
        if estimate := _estimate_above(self._context * 9 // 8, prompt.text, encode):
            self._check_fit(estimate, field, "about ")
        tokens = tokenizer.with_bos(encode(prompt.text))
        if not tokens:
            raise InvalidRequest("the prompt is empty, and this model needs some text", field)
        self._check_fit(len(tokens), field)
        return tokens, [*request.stop, *prompt.stop]

    def _check_fit(self, count: int, field: str, roughly: str = "") -> None:
        if count >= self._context:
            raise ContextExceeded(
                f"the prompt has {roughly}{count} tokens, but the context of {self._context} must "
                "hold the prompt and the answer; shorten the prompt or raise the context",
                field,
            )


def _estimate_above(limit: int, text: str, encode: Callable[[str], list[int]]) -> int | None:
    """Roughly the tokens of a long text that is past `limit`, without reading all of it."""
    count = 0
    if len(text) > 4 * _PIECE_CHARACTERS:
        for end in range(_PIECE_CHARACTERS, len(text), _PIECE_CHARACTERS):
            count += len(encode(text[end - _PIECE_CHARACTERS : end]))
            if count > limit:
                return count * len(text) // end
    return None
