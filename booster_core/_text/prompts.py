"""Turns a request's input into tokens that fit the context, by its overflow policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from .._contracts.backend import Media, Seeing
from .._contracts.conversation import Image, Message
from .._contracts.errors import ContextExceeded, InvalidRequest
from .._contracts.prompt_format import PromptFormat
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .conversation import Conversation, Conversations, Opening
from .images import Album, Cells
from .infill import Markers, find_markers
from .plain_tools import USUAL, Wording
from .tokenizer import IMAGE, Tokenizer
from .trimming import first_kept_turn, split_turns

_PIECE_CHARACTERS = 16384
_SHORTEST = (Message(role="user", content="x"), Message(role="assistant", content="x"))


@dataclass(frozen=True)
class Encoded:
    text: str
    tokens: list[int]
    count: int
    """If it is far past the limit, this is an estimate and there are no tokens."""
    stop: Sequence[str] = ()
    dropped_messages: int = 0
    opening: Opening = field(default_factory=Opening)
    media: dict[int, Media] = field(default_factory=dict)


class Prompts:
    def __init__(
        self,
        settings: ModelSettings,
        ceiling: int,
        tokenizer: Tokenizer,
        form: PromptFormat,
        eyes: Seeing | None,
        wording: Wording = USUAL,
    ) -> None:
        self._settings = settings
        self._ceiling = ceiling
        self.context = min(settings.context or ceiling, ceiling)
        self._tokenizer = tokenizer
        self._conversations = Conversations(form, tokenizer, wording)
        self._eyes = eyes

    def count(self, request: GenerateRequest) -> int:
        return self._read(request, "error", 2 * self._ceiling, None)[1].count

    def fit(self, request: GenerateRequest) -> tuple[Encoded, int]:
        """The prompt, and how many tokens the answer may have."""
        policy = request.overflow or self._settings.overflow or "error"
        context = min(request.context or self.context, self._ceiling)
        limit = self._ceiling if policy == "expand" else context
        wanted = request.max_tokens or self._settings.max_tokens
        field, prompt = self._read(request, policy, limit, wanted)
        if not prompt.count:
            raise InvalidRequest("the prompt is empty, and this model needs some text", field)
        if prompt.count >= limit:
            trimmed = " without its earlier turns" if prompt.dropped_messages else ""
            count = prompt.count if prompt.tokens else f"about {prompt.count}"
            raise ContextExceeded(
                f"the prompt has {count} tokens{trimmed}, "
                f"but the context of {limit} must hold the prompt and the answer; "
                "shorten the prompt or raise the context",
                field,
            )
        # Even an expanded answer has an end nearby, unless a limit says otherwise.
        wanted = wanted or max(context - prompt.count, context // 2, 1)
        return prompt, min(wanted, limit - prompt.count)

    def _read(
        self, request: GenerateRequest, policy: str, limit: int, wanted: int | None
    ) -> tuple[str, Encoded]:
        """The field that holds the input, and the prompt."""
        if request.prompt_tokens is not None:
            self._tokenizer.check(request.prompt_tokens[:limit], "prompt_tokens")
            tokens = list(request.prompt_tokens)
            return "prompt_tokens", Encoded("", tokens, len(tokens))
        if request.suffix is not None:
            return "prompt", self._infill(request.prompt or "", request.suffix, limit)
        if request.messages is None:
            return "prompt", self._encode(request.prompt or "", self._tokenizer.encode, limit)

        def room(free: int) -> int:
            return max(min(wanted or free, free // (2 if request.max_tokens else 4)), 1)

        album = Album(request, self._eyes, has_projector=bool(self._settings.projector))
        conversation = self._conversations.read(request)
        prompt = self._render(conversation, album, conversation.chat.messages, limit)
        if policy != "error" and prompt.count > limit - room(limit):
            prompt = self._trim(conversation, album, prompt, limit, room)
        if request.history_tokens and prompt.tokens:
            budget = None if policy == "error" else limit - room(limit)
            prompt = self._after_history(request.history_tokens, prompt, budget)
        return "messages", prompt

    def _trim(
        self,
        conversation: Conversation,
        album: Album,
        whole: Encoded,
        limit: int,
        room: Callable[[int], int],
    ) -> Encoded:
        """`room` says how much of what the system text leaves is kept for the answer."""
        messages, render = conversation.chat.messages, partial(self._render, conversation, album)
        turns = split_turns(messages)
        if len(turns) < 2:
            return whole
        system = [message for message in messages if message.role == "system"]
        opening = system[: next(at for at, m in enumerate(messages) if m.role != "system")]
        one = render([*opening, _SHORTEST[0]], limit).count
        budget = limit - room(limit - one)
        if whole.count <= budget:
            return whole
        framing = render([*opening, *_SHORTEST, _SHORTEST[0]], limit).count - one

        def cost(part: range) -> int:
            total, encode = 0, self._tokenizer.encode_rendered
            for message in messages[part.start : part.stop]:
                text = message.content + "".join(call.arguments for call in message.tool_calls)
                total += framing // 2 + self._encode(text, encode, limit).count
                total += sum(len(album.cells(image).tokens) for image in message.images)
            return total

        costs = [(cost(turn[:1]), cost(turn[1:])) for turn in turns]
        first = max(first_kept_turn(costs, budget - one), 1)
        while True:
            cut = turns[first].start
            kept = [m for at, m in enumerate(messages) if at >= cut or m.role == "system"]
            prompt = render(kept, limit)
            if prompt.count <= budget or first == len(turns) - 1:
                return replace(prompt, dropped_messages=len(messages) - len(kept))
            first = (first + len(turns)) // 2  # the costs were too low for this template

    def _after_history(
        self, history: Sequence[int], prompt: Encoded, budget: int | None
    ) -> Encoded:
        """To fit the `budget`, it loses whole messages, which are known by their end tokens."""
        vocabulary, start, dropped = self._tokenizer.vocabulary, 0, 0
        if budget is not None and len(history) + prompt.count > budget:
            # Half of it goes at once, so that the next few turns find the rest cached.
            least = len(history) - max(budget // 2 - prompt.count, 0)
            ends = [at + 1 for at, token in enumerate(history) if token in vocabulary.end_tokens]
            start = next((end for end in ends if end >= least), len(history))
            dropped = max(sum(end <= start for end in ends), 1)
        self._tokenizer.check(history[start : start + self._ceiling], "history_tokens")
        own = (
            prompt.tokens[1:]
            if prompt.tokens[0] == vocabulary.bos and vocabulary.wants_bos
            else prompt.tokens
        )
        tokens = self._tokenizer.with_bos([*history[start:], *own])
        dropped += prompt.dropped_messages
        return replace(prompt, tokens=tokens, count=len(tokens), dropped_messages=dropped)

    def _infill(self, prefix: str, suffix: str, limit: int) -> Encoded:
        if not self._markers:
            problem = "this model cannot fill in the middle; leave it out, or use a model for code"
            raise InvalidRequest(f"suffix: {problem}", "suffix")
        encode = self._tokenizer.encode_literal
        if len(prefix) + len(suffix) > 4 * _PIECE_CHARACTERS:
            whole = self._encode(prefix + suffix, encode, limit)
            if not whole.tokens:
                return whole
        tokens = self._tokenizer.with_bos(self._markers.around(encode(prefix), encode(suffix)))
        return Encoded(prefix, tokens, len(tokens))

    @cached_property
    def _markers(self) -> Markers | None:
        return find_markers(self._tokenizer.vocabulary.pieces)

    def _render(
        self, conversation: Conversation, album: Album, messages: Sequence[Message], limit: int
    ) -> Encoded:
        prompt, opening = self._conversations.render(conversation, messages)
        encoded = self._encode(prompt.text, self._tokenizer.encode_rendered, limit)
        images = [image for message in messages for image in message.images]
        if images and encoded.tokens:
            encoded = self._with_images(prompt.text, images, album, limit)
        return replace(encoded, stop=prompt.stop, opening=opening)

    def _with_images(self, text: str, images: Sequence[Image], album: Album, limit: int) -> Encoded:
        first, *others = text.split(IMAGE)
        if len(others) != len(images) or not others[-1]:
            problem = "this model's prompt format has no place for these images"
            raise InvalidRequest(f"{problem}; send them in a user message", "messages")
        cells = Cells(self._tokenizer.with_bos(self._tokenizer.encode_rendered(first)))
        for done, (image, after) in enumerate(zip(images, others, strict=True)):
            if done and len(cells.tokens) > limit:  # each image that is read holds memory
                return Encoded(text, [], len(cells.tokens) * len(images) // done)
            cells.extend(album.cells(image))
            cells.tokens += self._tokenizer.encode_rendered(after, midway=True) if after else []
        return Encoded(text, cells.tokens, len(cells.tokens), media=cells.media)

    def _encode(self, text: str, encode: Callable[[str], list[int]], limit: int) -> Encoded:
        if len(text) > 4 * _PIECE_CHARACTERS:  # stop reading once it is clearly too long
            count = 0
            for end in range(_PIECE_CHARACTERS, len(text), _PIECE_CHARACTERS):
                count += len(encode(text[end - _PIECE_CHARACTERS : end]))
                if count > limit * 9 // 8:
                    return Encoded(text, [], count * len(text) // end)
        tokens = self._tokenizer.with_bos(encode(text))
        return Encoded(text, tokens, len(tokens))
