"""Chooses which of a model's pods gets a request."""

from collections import OrderedDict
from collections.abc import Sequence

from .._contracts.request import GenerateRequest, ModelRequest
from .._text.images import has_images
from .pod import Need, Pod

_REMEMBERED_CONVERSATIONS = 4096


class Router:
    """Balances the load, and sends a conversation back to the pod that has its prefix cached."""

    def __init__(self) -> None:
        self._pod_by_question: OrderedDict[int, Pod] = OrderedDict()

    def choose(self, pods: Sequence[Pod], request: ModelRequest) -> Pod:
        """The least loaded pod, unless a pod that is nearly as free has the conversation cached."""
        if len(pods) == 1:
            return pods[0]
        images = isinstance(request, GenerateRequest) and has_images(request)

        def fails(pod: Pod) -> bool:
            return pod.failing or pod.recent_failure(Need(images=images)) is not None

        def drawbacks(pod: Pod) -> tuple[int, ...]:
            must_move = images and pod.moves_for_images
            return fails(pod), pod.unfinished_answers, not pod.loaded, must_move

        chosen = min(pods, key=drawbacks)
        if not isinstance(request, GenerateRequest) or not request.messages:
            return chosen
        # A conversation is known by its last turns, which outlive trimming: this request's
        # question is the next request's question before last.
        questions = [m.content for m in request.messages[-8:] if m.role == "user"]
        keys = [hash((request.tenant, question)) for question in questions[-2:]]
        earlier = self._pod_by_question.get(keys[0]) if len(keys) == 2 else None
        if earlier and earlier in pods and not fails(earlier):
            is_nearly_as_free = earlier.unfinished_answers <= chosen.unfinished_answers + 1
            chosen = earlier if is_nearly_as_free else chosen
        if keys:
            self._pod_by_question[keys[-1]] = chosen
            self._pod_by_question.move_to_end(keys[-1])
        if len(self._pod_by_question) > _REMEMBERED_CONVERSATIONS:
            self._pod_by_question.popitem(last=False)
        return chosen
