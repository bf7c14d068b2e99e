"""Chooses the pod for a request."""

from collections import OrderedDict
from collections.abc import Sequence

from .._contracts.request import GenerateRequest, ModelRequest
from .._prompting.images import has_images
from .runner import Need, Runner

_REMEMBERED_CONVERSATIONS = 4096


class Router:
    def __init__(self) -> None:
        self._homes: OrderedDict[int, Runner] = OrderedDict()

    def choose(self, pods: Sequence[Runner], request: ModelRequest) -> Runner:
        """The least loaded pod, unless one that is nearly as free has the conversation cached."""
        images = isinstance(request, GenerateRequest) and has_images(request)

        def fails(pod: Runner) -> bool:
            return pod.failing or pod.refusal(Need(images=images)) is not None

        def drawbacks(pod: Runner) -> tuple[int, ...]:
            return fails(pod), pod.load, not pod.loaded, images and pod.moves_for_images

        chosen = min(pods, key=drawbacks)
        if len(pods) > 1 and isinstance(request, GenerateRequest) and request.messages:
            # A conversation is known by its last turns, which outlive trimming: this request's
            # question is the next request's question before last.
            questions = [m.content for m in request.messages[-8:] if m.role == "user"]
            keys = [hash((request.tenant, question)) for question in questions[-2:]]
            home = self._homes.get(keys[0]) if len(keys) == 2 else None
            if home and home in pods and not fails(home) and home.load <= chosen.load + 1:
                chosen = home
            for key in keys[-1:]:
                self._homes[key] = chosen
                self._homes.move_to_end(key)
            if len(self._homes) > _REMEMBERED_CONVERSATIONS:
                self._homes.popitem(last=False)
        return chosen
