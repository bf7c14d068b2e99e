"""Works out when a generation loaded, queued, prefilled and decoded, from its events.

An event is seen only when the client reads it, which may be long after it happened. So the times of
a finished choice come from its `Usage`, which the worker measured. A choice that was cut short has
no `Usage`, and neither may a provider's have timings. Then the times at which events were seen
stand in.

All times are in seconds since the request began.
"""

from dataclasses import dataclass

from booster_core import Event, Finished, Reasoning, Started, Text, ToolCallPart, Usage


@dataclass(frozen=True)
class Phase:
    """A stretch of a request's time, which becomes a child span."""

    name: str
    start_s: float
    end_s: float
    choice: int | None = None


@dataclass(frozen=True)
class _ChoiceTimes:
    start_s: float
    first_token_s: float
    end_s: float


class Timeline:
    """Notes the events of one generation that mark the end of a phase."""

    def __init__(self) -> None:
        self.started: Started | None = None
        self.finished: dict[int, Finished] = {}
        self.first_part_s: dict[int, float] = {}
        """When each choice's first reasoning, text or tool call was seen."""
        self._started_s = 0.0
        self._finished_s: dict[int, float] = {}

    def note(self, event: Event, now_s: float) -> None:
        match event:
            case Text() | Reasoning() | ToolCallPart():
                self.first_part_s.setdefault(event.choice, now_s)
            case Started():
                self.started, self._started_s = event, now_s
            case Finished():
                self.finished[event.choice] = event
                self._finished_s[event.choice] = now_s

    def phases(self, end_s: float) -> list[Phase]:
        """The phases of a request that ended at `end_s`. Its choices share one prefill."""
        if self.started is None:
            return [Phase("queue", 0, end_s)]
        loaded_s = min(self.started.load_s, self._started_s)
        choices = self._choices(loaded_s, end_s)
        prefill_s = min((times.start_s for times in choices.values()), default=self._started_s)
        first_token_s = min((times.first_token_s for times in choices.values()), default=end_s)
        phases = [Phase("load", 0, loaded_s)] if loaded_s else []
        phases += [Phase("queue", loaded_s, prefill_s), Phase("prefill", prefill_s, first_token_s)]
        for choice, times in sorted(choices.items()):
            finished = self.finished.get(choice)
            has_output = choice in self.first_part_s or (finished and finished.usage.output_tokens)
            if has_output:
                phases.append(Phase("decode", times.first_token_s, times.end_s, choice))
        return phases

    def _choices(self, loaded_s: float, end_s: float) -> dict[int, _ChoiceTimes]:
        choices = {}
        for choice in self.first_part_s.keys() | self.finished.keys():
            seen_end_s = self._finished_s.get(choice, end_s)
            seen_first_s = self.first_part_s.get(choice, seen_end_s)
            choices[choice] = _ChoiceTimes(self._started_s, seen_first_s, seen_end_s)
        timed = {
            choice: finished.usage
            for choice, finished in self.finished.items()
            if finished.usage.prompt_s or finished.usage.output_s
        }
        if timed:
            arrival_s = max(self._arrival_s(timed), loaded_s)
            for choice, usage in timed.items():
                start_s = min(arrival_s + usage.queue_s, end_s)
                first_token_s = min(start_s + usage.prompt_s, end_s)
                last_token_s = min(first_token_s + usage.output_s, end_s)
                choices[choice] = _ChoiceTimes(start_s, first_token_s, last_token_s)
        return choices

    def _arrival_s(self, timed: dict[int, Usage]) -> float:
        """When the worker got the request, which is the moment that each `Usage` counts from.

        Each event gives an estimate that is late by the event's delay, so the earliest is the best.
        """
        estimates = [
            self._finished_s[choice] - usage.output_s - usage.prompt_s - usage.queue_s
            for choice, usage in timed.items()
        ]
        if 0 in timed:  # the first choice is the one that Started announces
            estimates.append(self._started_s - timed[0].queue_s)
        return min(estimates)
