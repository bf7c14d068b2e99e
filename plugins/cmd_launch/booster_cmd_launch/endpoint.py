"""What an agent is told of its server, and how much context it needs there."""

from dataclasses import dataclass
from pathlib import Path

LEAST_CONTEXT = 16_384
"""An agent's instructions and tools alone take up to about 12,000 tokens."""
AMPLE_CONTEXT = 65_536
"""The context that a server of the agent's own gets, if the model and the memory allow."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A server that is ready, and the loaded model that the agent is to use."""

    url: str
    key: str
    model: str
    context: int
    takes_images: bool
    certificate: Path | None = None
    """The server's PEM certificate, which the agent is to trust."""

    @property
    def output_tokens(self) -> int:
        """Agents keep this much of the context free for an answer, by default 32,000 tokens."""
        return min(self.context // 4, 16_384)
