"""A Booster prompt format. This one writes a transcript, which a base model can continue."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from booster_core import Chat, Prompt, PromptFormat, PromptFormatSetup, Register, hookimpl

BOOSTER_API = 1


class Options(BaseModel):
    """What `--prompt-option KEY=VALUE` sets, which the core checks against this."""

    user: str = Field(default="User", min_length=1)
    assistant: str = Field(default="Assistant", min_length=1)


class Transcript(PromptFormat):
    """A format without `calls`, so the core turns tools and results into plain messages."""

    def __init__(self, setup: PromptFormatSetup) -> None:
        self.options: Options = setup.options

    def render(self, chat: Chat) -> Prompt:
        user, assistant = self.options.user, self.options.assistant
        labels = {"system": "", "user": f"{user}: ", "assistant": f"{assistant}: "}
        # Each text is copied as it is: invisible marks in it keep typed control tokens harmless.
        turns = [labels[message.role] + message.content for message in chat.messages]
        return Prompt(
            text="\n".join([*turns, f"{assistant}:"]),
            stop=[f"\n{user}:"],  # or the model would go on to write the user's turn too
        )


@hookimpl
def register_prompt_formats(
    register: Register[Callable[[PromptFormatSetup], PromptFormat]],
) -> None:
    register("my_plugin", Transcript, options=Options)
