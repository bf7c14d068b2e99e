"""Shortens a conversation that has outgrown its context.

A cut frees half of the prompt's budget at once. It then stays where it is for many turns, so the
prefix cache goes on being reused.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from .._contracts.conversation import Message
from .._contracts.request import GenerateRequest
from .._contracts.settings import ModelSettings
from .images import RequestImages
from .tokenizer import TokenizedPrompt, Tokenizer

_QUESTION, _ANSWER = Message(role="user", content="x"), Message(role="assistant", content="x")


def prompt_budget(
    request: GenerateRequest, settings: ModelSettings, limit: int, system_tokens: int
) -> int:
    """The tokens that a prompt may have. The answer gets a share of what the system text leaves."""
    free = limit - system_tokens
    share = free // 2 if request.max_tokens else free // 4
    return limit - max(min(request.max_tokens or settings.max_tokens or free, share), 1)


def count_message(tokenizer: Tokenizer, images: RequestImages, limit: int, message: Message) -> int:
    text = message.content + "".join(call.arguments for call in message.tool_calls)
    image_tokens = sum(len(images.tokenize(image).tokens) for image in message.images)
    return tokenizer.encode_prompt(text, tokenizer.encode_rendered, limit).count + image_tokens


def drop_oldest_turns(
    whole: TokenizedPrompt,
    messages: Sequence[Message],
    render: Callable[[Sequence[Message]], TokenizedPrompt],
    count: Callable[[Message], int],
    budget_beside: Callable[[int], int],
) -> TokenizedPrompt:
    """Keep the system messages and the last turn. A turn is a question with all that answers it."""
    spoken = [at for at, message in enumerate(messages) if message.role != "system"]
    starts = spoken[:1] + [at for at in spoken[1:] if messages[at].role == "user"]
    if len(starts) < 2:
        return whole
    system = list(takewhile(lambda message: message.role == "system", messages))
    system_tokens = render([*system, _QUESTION]).count
    budget = budget_beside(system_tokens)
    if whole.count <= budget:
        return whole
    markup_tokens = (render([*system, _QUESTION, _ANSWER, _QUESTION]).count - system_tokens) // 2
    turns = [
        [markup_tokens + count(message) for message in messages[start:end]]
        for start, end in pairwise([*starts, len(messages)])
    ]
    first = max(_first_kept_turn(turns, budget - system_tokens), 1)
    while True:
        kept = [m for at, m in enumerate(messages) if at >= starts[first] or m.role == "system"]
        prompt = render(kept)
        if prompt.count <= budget or first == len(turns) - 1:
            return replace(prompt, dropped_messages=len(messages) - len(kept))
        first = (first + len(turns)) // 2  # the estimates were too low for this template


def _first_kept_turn(turns: Sequence[Sequence[int]], budget: int) -> int:
    """Replay the conversation, and cut wherever a question passed the budget.

    `turns` hold the tokens of each message. A client sends the whole conversation each time, so
    the replay finds the same cuts as for its earlier requests, with no state kept.
    """
    first = total = 0
    for last, (question, *answers) in enumerate(turns):
        total += question
        if total > budget:
            while total > budget // 2 and first < last:
                total -= sum(turns[first])
                first += 1
        total += sum(answers)
    return first


def prepend_history(
    request: GenerateRequest,
    prompt: TokenizedPrompt,
    budget: int | None,
    tokenizer: Tokenizer,
    max_context: int,
) -> TokenizedPrompt:
    """Put `history_tokens` first. To fit a budget they lose whole messages, found by end tokens."""
    history, vocabulary = request.history_tokens, tokenizer.vocabulary
    start, dropped = 0, prompt.dropped_messages
    if budget is not None and len(history) + prompt.count > budget:
        earliest = len(history) - max(budget // 2 - prompt.count, 0)
        ends = [at + 1 for at, token in enumerate(history) if token in vocabulary.end_tokens]
        start = next((end for end in ends if end >= earliest), len(history))
        dropped += max(sum(end <= start for end in ends), 1)
    tokenizer.check(history[start : start + max_context], "history_tokens")
    has_bos = vocabulary.wants_bos and prompt.tokens[0] == vocabulary.bos
    new_tokens = prompt.tokens[1:] if has_bos else prompt.tokens
    tokens = tokenizer.with_bos([*history[start:], *new_tokens])
    return replace(prompt, tokens=tokens, dropped_messages=dropped)
