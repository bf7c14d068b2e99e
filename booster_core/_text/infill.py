"""Fill-in-the-middle prompts, for the models whose vocabulary has the special tokens for them.

Other files go before the edited one, laid out as llama-server does it. A model with the tokens for
that sees a repository, as in Qwen2.5-Coder's training. Any other sees unnamed snippets.

An editor asks again at each keystroke, so cuts are made where the prefix cache survives them. Which
files are kept depends on nothing but the files and the context, and the start of the prefix moves
only in large steps.
"""

import math
from collections.abc import Mapping, Sequence

from .._contracts.errors import InvalidRequest
from .._contracts.request import GenerateRequest, SourceFile
from .tokenizer import TokenizedPrompt, Tokenizer

# The tokens before the prefix, before the suffix and, if there is one, before the answer.
_FAMILIES = [
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Granite
    ("<fim-prefix>", "<fim-suffix>", "<fim-middle>"),  # SantaCoder
    ("<｜fim begin｜>", "<｜fim hole｜>", "<｜fim end｜>"),  # DeepSeek
    (" <PRE>", " <SUF>", " <MID>"),  # Code Llama
    ("[PREFIX]", "[SUFFIX]"),  # Codestral, whose suffix comes first
]
_REPOSITORY_TOKENS = ("<|repo_name|>", "<|fim_repo|>", "<fim-repo>", "<REPO>", "<reponame>")
_FILE_TOKENS = ("<|file_sep|>", "<|plamo:file_separator|>")
# A request names neither its repository nor the edited file.
_REPOSITORY_NAME, _EDITED_NAME = "myproject", "filename"
_SNIPPET_HEADER = "\n\n--- snippet ---\n\n"

# Trimming sets this much aside, or an eighth and a half of a small context.
_ANSWER_TOKENS = 512
_EDITED_FILE_TOKENS = 2048
_MOST_CHARACTERS_PER_TOKEN = 16  # on average; text beyond that is cut before it is tokenized


def find_infill_tokens(pieces: Sequence[bytes]) -> tuple[int, ...] | None:
    """In `pieces`, a space may also be spelt as SentencePiece's `▁`."""
    return _markers_among(_bracketed_tokens(pieces))


def _markers_among(ids: Mapping[str, int]) -> tuple[int, ...] | None:
    for family in _FAMILIES:
        if all(text in ids for text in family):
            return tuple(ids[text] for text in family)
    return None


class InfillLayout:
    """Tokenizes one model's requests that have a suffix. Their texts hold no special tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._encode = tokenizer, tokenizer.encode_literal
        ids = _bracketed_tokens(tokenizer.vocabulary.pieces)
        self._markers = _markers_among(ids) or ()
        self._repository_token = next((ids[t] for t in _REPOSITORY_TOKENS if t in ids), None)
        self._file_token = next((ids[text] for text in _FILE_TOKENS if text in ids), None)

    def tokenize(self, request: GenerateRequest, limit: int, *, may_trim: bool) -> TokenizedPrompt:
        if not self._markers:
            problem = "this model cannot fill in the middle; leave it out, or use a model for code"
            raise InvalidRequest(f"suffix: {problem}", "suffix")
        before, after, files = request.prompt or "", request.suffix or "", request.files
        if files is not None and may_trim:
            return self._trimmed(before, after, files, limit)
        text = "".join(file.name + file.text for file in files or ()) + before + after
        if estimate := self._tokenizer.estimate_overflow(text, self._encode, limit):
            return TokenizedPrompt(before, [], estimate)
        context = []
        if files is not None:
            context = self._repository([self._file(file) for file in files])
        tokens = self._join(context, self._encode(before), self._encode(after))
        return TokenizedPrompt(before, tokens)

    def _trimmed(
        self, before: str, after: str, files: Sequence[SourceFile], limit: int
    ) -> TokenizedPrompt:
        room = limit - min(_ANSWER_TOKENS, max(limit // 8, 1))
        files_room = max(room - min(_EDITED_FILE_TOKENS, limit // 2), 0)
        kept_files, has_all_files = self._last_files(files, files_room)
        context = self._repository(kept_files)
        room = max(room - len(self._join(context, [], [])), 0)

        most_characters = room * _MOST_CHARACTERS_PER_TOKEN
        near_before = before[_start_of_tail(len(before), most_characters) :]
        near_after = after[:most_characters]
        prefix, suffix = self._encode(near_before), self._encode(near_after)
        # The prefix is sure of three quarters of the room, and each gets what the other leaves.
        kept_prefix = prefix[_start_of_tail(len(prefix), room - min(len(suffix), room // 4)) :]
        kept_suffix = suffix[: room - len(kept_prefix)]

        has_all_text = (near_before, near_after) == (before, after)
        has_all_tokens = (kept_prefix, kept_suffix) == (prefix, suffix)
        is_whole = has_all_files and has_all_text and has_all_tokens
        tokens = self._join(context, kept_prefix, kept_suffix)
        return TokenizedPrompt(before, tokens, truncated=not is_whole)

    def _last_files(self, files: Sequence[SourceFile], room: int) -> tuple[list[list[int]], bool]:
        """The last files that fit, or else the end of the last one, and whether that is all."""
        kept: list[list[int]] = []
        for file in reversed(files):
            most_characters = room * _MOST_CHARACTERS_PER_TOKEN
            name = file.name[:most_characters]
            text = file.text[max(len(file.text) - most_characters, 0) :]
            header, body = self._header(name), self._encode(text)
            text_room = room - len(header)
            if len(body) > text_room or (name, text) != (file.name, file.text):
                if not kept and text_room > 0:
                    kept.append(header + body[-text_room:])
                return kept, False
            kept.insert(0, header + body)
            room = text_room - len(body)
        return kept, True

    def _file(self, file: SourceFile) -> list[int]:
        return self._header(file.name) + self._encode(file.text)

    def _header(self, name: str) -> list[int]:
        if self._file_token is None:
            return self._encode(_SNIPPET_HEADER)
        return [self._file_token, *self._encode(f"{name}\n")]

    def _repository(self, files: Sequence[list[int]]) -> list[int]:
        """All that goes before the text of the edited file."""
        tokens = []
        if self._repository_token is not None:
            tokens += [self._repository_token, *self._encode(f"{_REPOSITORY_NAME}\n")]
        for file in files:
            tokens += file
        if self._file_token is not None:
            tokens += self._header(_EDITED_NAME)
        return tokens

    def _join(self, context: list[int], prefix: list[int], suffix: list[int]) -> list[int]:
        markers = self._markers
        prefix, suffix = [markers[0], *prefix], [markers[1], *suffix]
        edited = [*prefix, *suffix, markers[2]] if len(markers) == 3 else [*suffix, *prefix]
        return self._tokenizer.with_bos(context + edited)


def _start_of_tail(length: int, most: int) -> int:
    """Where to cut so that at most `most` items remain. It moves in steps as `length` grows."""
    if length <= most:
        return 0
    step = 1 << (most // 16).bit_length()  # a power of two, so small changes of `most` keep it
    return min(math.ceil((length - most) / step) * step, length)


def _bracketed_tokens(pieces: Sequence[bytes]) -> dict[str, int]:
    return {
        piece.decode(errors="replace").replace("▁", " "): token
        for token, piece in enumerate(pieces)
        if piece.endswith((b">", b"]"))
    }
