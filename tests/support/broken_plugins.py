"""Plugins with one fault each. `caught` says which test must find it, and in what words."""

import asyncio
import json
import random
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import numpy as np
from starlette.responses import JSONResponse

from booster_core import (
    Backend,
    BoosterError,
    CacheFull,
    CallSyntax,
    Drafter,
    Frontend,
    Guesser,
    InvalidRequest,
    NotFound,
    Prompt,
    PromptFormat,
    Route,
    Sampler,
    Unavailable,
    hookimpl,
    read_json,
)
from booster_core.testing import FakeBackend
from support.fake_backend import Shortlists

CASES = {}


def caught(test, words):
    def note(plugin):
        CASES[plugin.__name__] = (plugin, test, words)
        return plugin

    return note


class Fake(FakeBackend):
    def __init__(self, setup):
        super().__init__(replace(setup.plan_cache(), draft_tokens=4))


@caught("its_limits_hold_together", "Start from setup.plan_cache()")
class SmallCache(Fake):
    def __init__(self, setup):
        FakeBackend.__init__(self, replace(setup.plan_cache(), cache_tokens=100))


@caught("the_logits_depend_on_the_tokens", "no other test could notice a fault")
class IgnoresItsInput(Fake):
    def logits_after(self, tokens):
        return super().logits_after([])


@caught("its_vocabulary_holds_together", "end_tokens has [257]. Use ids from 0 to 256")
class StrayEnd(Fake):
    vocabulary = replace(Fake.vocabulary, end_tokens=frozenset({257}))


@caught("encode_matches_control_tokens", "Match control and added tokens whole")
class SplitsControls(Fake):
    vocabulary = replace(Fake.vocabulary, encode=lambda text: list(text.encode()))


@caught("chunks_give_what_the_whole_does", "Return a float32 array of shape (1, 257)")
class Doubles(Fake):
    def forward(self, spans):
        return super().forward(spans).astype(np.float64)


@caught("rows_are_those_of_a_spans_last_tokens_in_order", "the earliest first")
class RowsBackwards(Fake):
    def forward(self, spans):
        return super().forward(spans)[::-1]


@caught("a_batch_gives_each_sequence_what_it_gets_alone", "in the order of the spans")
class SortsSpans(Fake):
    def forward(self, spans):
        return super().forward(sorted(spans, key=lambda span: span.seq))


@caught("chunks_give_what_the_whole_does", "count positions from span.start")
class ForgetsEarlierSpans(Fake):
    def forward(self, spans):
        self.start = spans[0].start
        return super().forward(spans)

    def logits_after(self, tokens):
        return super().logits_after(tokens[self.start :])


@caught("chunks_give_what_the_whole_does", "After truncate(seq, 0) a sequence must be as new")
class KeepsState(Fake):
    cuts = 0

    def truncate(self, seq, n):
        super().truncate(seq, n)
        self.cuts += 1

    def logits_after(self, tokens):
        return super().logits_after([self.cuts, *tokens])


@caught("shortlists_agree_with_whole_rows", "all the tokens whose logit is at least its lowest")
class ShortlistLacksAToken(Shortlists, Fake):
    def shortlist(self, logits, temperature):
        whole = super().shortlist(logits, temperature)
        kept = whole.logits < whole.logits.max()
        return replace(whole, tokens=whole.tokens[kept], logits=whole.logits[kept])


@caught("shortlists_agree_with_whole_rows", "at its span's temperature")
class OneTemperatureForAll(Shortlists, Fake):
    def forward_shortlists(self, spans, temperatures):
        return super().forward_shortlists(spans, temperatures[:1] * len(spans))


@caught("reusable_changes_nothing", "that is truncate's work")
class ReusableTruncates(Fake):
    def reusable(self, seq, n):
        self._held[seq][n:] = [(cell, 0) for cell, _ in self._held[seq][n:]]
        return n


class Recurrent(Fake):
    """What it cuts off lingers in the last token that it keeps."""

    def truncate(self, seq, n):
        super().truncate(seq, n)
        self._held[seq][-1:] = [(cell, 0) for cell, _ in self._held[seq][-1:]]


@caught("a_truncated_sequence_goes_on_from_what_is_left[11]", "have reusable return less")
class PromisesToRewind(Recurrent):
    pass


@caught("a_draft_can_be_taken_back", "set draft_tokens to 0")
class PromisesDrafts(Recurrent):
    def reusable(self, seq, n):
        return 0


@caught("guessing_changes_no_sequence", "leave every sequence as it was")
class GuessesInTheCache(Fake):
    def guess(self, seq, token):
        if self._held[seq]:
            self._held[seq][-1] = self._held[seq][0]
            yield token, 0.5


@caught("a_fork_and_its_source_go_their_own_ways[13]", "Copy what is shared before you change it")
class ForkShares(Fake):
    def fork(self, source, target, n):
        super().fork(source, target, n)
        self.pair = source, target

    def truncate(self, seq, n):
        super().truncate(seq, n)
        if seq == (pair := vars(self).pop("pair", [None]))[0]:
            self._held[pair[1]][0] = (0, 0)  # the freed cell is used again


@caught("a_fork_and_its_source_go_their_own_ways[13]", "fork(0, 3, 13) raised CacheFull")
class NeverForks(Fake):
    def fork(self, source, target, n):
        raise CacheFull


@caught("a_checkpoint_can_be_gone_back_to", "truncate(0, 15) raised CacheFull")
class NeverGoesBack(Fake):
    def checkpoint(self, seq):
        pass

    def truncate(self, seq, n):
        super().truncate(seq, 0)
        if n:
            raise CacheFull


@caught("a_batch_that_does_not_fit_changes_nothing", "Check the room before any span")
class RunsUntilFull(Fake):
    def forward(self, spans):
        # As a backend does that keeps its own count, and takes no notice of `start`.
        spans = [replace(span, start=len(self._held[span.seq])) for span in spans]
        return np.concatenate([Fake.forward(self, [span]) for span in spans])


@caught("a_sequence_holds_a_whole_context", "state no more room than there is")
class OverstatesRoom(Fake):
    def _check_room(self, count):
        super()._check_room(count + 1)


@caught("saved_state_goes_on_in_another_load", "save must return a copy of all")
class SavesTooLittle(Fake):
    def save(self, seq, start, end):
        before, tokens = json.loads(bytes(super().save(seq, start, end)))
        return memoryview(json.dumps([before, [0, *tokens[1:]]]).encode())


@caught("saved_state_goes_on_in_another_load", "lacks state_bytes. Add all of Saving")
class HalfSaving(Fake):
    state_bytes = None


@caught("saved_parts_join_up", "set saves_parts to False")
class SavesFromTheStart(Fake):
    def save(self, seq, start, end):
        before, _ = json.loads(bytes(super().save(seq, start, end)))
        return memoryview(json.dumps([before, self._tokens(seq)[: end - start]]).encode())


@caught("state_that_is_cut_short_is_refused", "It took half of a state")
class LoadsAnything(Fake):
    def load(self, seq, start, state):
        with suppress(ValueError):
            super().load(seq, start, state)


@caught("a_load_that_does_not_fit_changes_nothing", "raise CacheFull and take none")
class LoadsWhatFits(RunsUntilFull):
    def load(self, seq, start, state):
        try:
            super().load(seq, start, state)
        except CacheFull:
            self._append(seq, [0])
            raise


class Greedy(Sampler):
    def __init__(self, vocabulary):
        pass

    def start(self, setup):
        return lambda logits, output: self.pick(logits, output, setup)

    def pick(self, logits, output, setup):
        return int(logits.argmax())


@caught("it_picks_a_token_of_the_vocabulary[usual]", "Return an int from 0 to 259")
class ReturnsTheLogit(Greedy):
    def pick(self, logits, output, setup):
        return logits.max()


@caught("it_never_picks_a_forbidden_token[all but one masked]", "never pick one")
class RunnerUp(Greedy):
    def pick(self, logits, output, setup):
        return int(logits.argsort()[-2])


@caught("a_seed_repeats_an_answer", "Draw only from setup.rng")
class OwnChance(Greedy):
    def pick(self, logits, output, setup):
        return int(random.choice(logits.argsort()[-2:]))


@caught("answers_at_the_same_time_are_independent", "and not on self")
class SharedState(Greedy):
    def start(self, setup):
        self.rng = setup.rng
        return lambda logits, output: int(self.rng.choice(logits.argsort()[-2:]))


@caught("a_setting_has_an_effect_just_if_it_is_honoured[top_k]", "Obey setup.sampling.top_k")
class IgnoresTopK(Greedy):
    honours = frozenset({"top_k"})


@caught("a_setting_has_an_effect_just_if_it_is_honoured[top_k]", "`honours` lacks it. Add it")
class HidesTopK(Greedy):
    def pick(self, logits, output, setup):
        return int(setup.rng.choice(logits.argsort()[-setup.sampling.top_k :]))


@caught("it_copes_with_the_whole_range_of_what_it_honours", "{'temperature': 0}")
class DividesByZero(Greedy):
    honours = frozenset({"temperature"})

    def pick(self, logits, output, setup):
        temperature = setup.sampling.temperature
        return int((logits * (1 / (1 if temperature is None else temperature))).argmax())


@caught("it_copes_with_the_whole_range_of_what_it_honours", "start refused no settings")
class RefusesEverything(Greedy):
    def start(self, setup):
        raise InvalidRequest("not today")


@caught("it_copes_with_the_whole_range_of_what_it_honours", "start refused {'top_k': 0}")
class RefusesWhatItHonours(Greedy):
    honours = frozenset({"top_k"})

    def start(self, setup):
        if setup.sampling.top_k is not None:
            raise InvalidRequest("not today")
        return super().start(setup)


class Lines(PromptFormat):
    def __init__(self, setup):
        pass

    def render(self, chat):
        return Prompt(text="".join(f"{m.role}: {self.show(m)}</s>" for m in chat.messages))

    def show(self, message):
        return message.content


@caught("every_message_is_shown_or_all_are_refused[system user]", "Show every message, or raise")
class DropsSystem(Lines):
    def show(self, message):
        return "" if message.role == "system" else message.content


@caught("control_tokens_that_users_type_stay_text", "strip or re-encode no characters")
class StripsMarks(Lines):
    def show(self, message):
        return "".join(filter(str.isprintable, message.content))


@caught("what_users_type_is_not_read_as_a_template", "Copy each text as it is")
class FillsTwice(Lines):
    def show(self, message):
        return message.content.replace("{user}", "User")


@caught("a_conversation_always_gives_the_same_prompt", "Keep nothing on self")
class Counts(Lines):
    calls_made = 0

    def show(self, message):
        self.calls_made += 1
        return f"{self.calls_made}. {message.content}"


@caught("every_message_is_shown_or_all_are_refused[assistant]", "with InvalidRequest")
class NeedsAMessage(Lines):
    def render(self, chat):
        return replace(super().render(chat), stop=[chat.messages[-1].role])


@caught("its_stops_are_texts", "must be a list of texts")
class StopIsAString(Lines):
    def render(self, chat):
        return replace(super().render(chat), stop="user:")


SYNTAX = CallSyntax(
    triggers=["CALL "], opening="CALL ", before_arguments=" ", separator=None, closing=""
)


@caught("tools_calls_and_results_are_shown", "lacks the chat.tools and tool_calls")
class HidesTools(Lines):
    calls = SYNTAX


@caught("its_call_syntax_compiles", "Write (?:...) for (...)")
class Captures(Lines):
    calls = replace(SYNTAX, opening="(CALL|call) ")


@caught("its_call_syntax_compiles", "plain regular expressions")
class Unbalanced(Lines):
    calls = replace(SYNTAX, opening="CALL[")


@caught("each_trigger_begins_a_call", "Make it a start of what `opening` matches")
class WrongTrigger(Lines):
    calls = replace(SYNTAX, triggers=["<call>"])


class Calls(Lines):
    calls = SYNTAX

    def render(self, chat):
        tools = "".join(tool.description for tool in chat.tools)
        return Prompt(text=f"{tools}{super().render(chat).text}assistant: ")

    def show(self, message):
        return message.content + "".join(f"CALL {c.name} {c.arguments}" for c in message.tool_calls)


@caught("its_own_turns_and_your_outputs_are_read_back", "Make `calls` describe what `render`")
class WritesOtherCalls(Calls):
    def show(self, message):
        return super().show(message).replace("CALL", "RUN")


@caught("its_own_turns_and_your_outputs_are_read_back", "Make `reasoning_tags` describe")
class WritesOtherTags(Calls):
    def show(self, message):
        return f"(({message.reasoning}))" * bool(message.reasoning) + super().show(message)


class Repeats(Drafter, Guesser):
    def __init__(self, setup):
        self.seen = 1

    def start(self, setup):
        return self

    def guess(self, tokens):
        yield self.seen, 0.5


@caught("it_guesses_tokens_with_their_chances", "a chance from 0 to 1")
class Percents(Repeats):
    def guess(self, tokens):
        yield 1, 50


@caught("nothing_of_one_tenant_shows_for_another", "apart by setup.tenant")
class Leaks(Repeats):
    def finish(self, tokens):
        self.seen = tokens[-2]


@caught("nothing_of_one_tenant_shows_for_another", "apart by setup.tenant")
class LeaksThroughChances(Repeats):
    def guess(self, tokens):
        yield 1, 1 / self.seen

    def finish(self, tokens):
        self.seen += 1


@caught("nothing_of_one_tenant_shows_for_another", "apart by setup.tenant")
class LeaksWholeAnswers(Repeats):
    """It recognises only a text that it has seen from the start, as a cache of answers would."""

    earlier = ()

    def guess(self, tokens):
        is_known = len(tokens) > 20 and self.earlier[: len(tokens)] == tokens
        yield self.earlier[len(tokens)] if is_known else 1, 0.5

    def finish(self, tokens):
        self.earlier = tokens


@caught("a_repeatable_answer_owes_nothing_to_earlier_ones", "or decline by returning None")
class IgnoresSeeds(Leaks):
    pass


class Plain(Frontend):
    def __init__(self, setup):
        self.engine, self.gate = setup.engine, setup.gate

    def routes(self):
        return [Route("POST", "/ask", self.ask)]

    async def ask(self, request):
        return JSONResponse(await self.answer((await read_json(request))["prompt"]))

    async def answer(self, prompt):
        return (await self.engine.answer(prompt)).text


@caught("no_malformed_request_is_an_internal_error", "parse_request do.\nThe server logged")
class TrustsBodies(Plain):
    pass


@caught("it_answers", "return all of the text")
class LosesLetters(Plain):
    async def answer(self, prompt):
        return (await super().answer(prompt)).encode("ascii", "ignore").decode()


@caught("a_wrong_key_gets_no_answer", "Let no public route ask a model")
class BypassesKeys(Plain):
    def routes(self):
        return [Route("POST", "/ask", self.ask, public=True)]

    async def answer(self, prompt):
        with self.gate.acting_for("", "ask"):
            return await super().answer(prompt)


@caught("a_refusal_of_the_engine_reaches_the_client", "Let a BoosterError leave the handler")
class SwallowsErrors(Plain):
    async def answer(self, prompt):
        with suppress(BoosterError):
            return await super().answer(prompt)
        return ""


@caught("a_wrong_key_gets_no_answer", "The server never refused the wrong key")
class FailsForAnyKey(Plain):
    """Its route is open to all, and `ask` raises only because the route is broken."""

    def routes(self):
        return [Route("POST", "/ask", self.ask, public=True)]

    async def answer(self, prompt):
        raise NotFound("there is nothing here")


@caught("a_refusal_of_the_engine_reaches_the_client", "the server recorded [503]")
class InvitesRetries(Plain):
    async def answer(self, prompt):
        try:
            return await super().answer(prompt)
        except BoosterError:
            raise Unavailable("try again") from None


@caught("a_refusal_of_the_engine_reaches_the_client", "the server recorded [500]")
class HidesTheCause(Plain):
    async def ask(self, request):
        with suppress(BoosterError):
            return await super().ask(request)
        return JSONResponse("failed", 500)


@caught("a_refusal_of_the_engine_reaches_the_client", "must be refused as ContextExceeded")
class NeverAsksTheEngine(Plain):
    def routes(self):
        return [Route("POST", "/elsewhere", self.ask)]


@caught("a_route_needs_a_key_unless_it_is_public", "use the status that it is given")
class AlwaysOk(Plain):
    def error_response(self, error, status):
        return JSONResponse({"error": str(error)})


@caught("every_error_is_rendered_with_its_message_and_status", "Include str(error)")
class Terse(Plain):
    def error_response(self, error, status):
        return JSONResponse({"error": "failed"}, status)


@caught("its_openapi_is_sound", "the response 200 of POST /ask needs a description")
class BadDescription(Plain):
    def openapi(self):
        return {"paths": {"/ask": {"post": {"responses": {"200": {}}}}}}


@caught("its_openapi_describes_only_routes_that_it_has", "each method in lower case")
class WrongPath(Plain):
    def openapi(self):
        return {"paths": {"/ask": {"POST": {}}}}


@caught("no_other_installed_frontend_has_one_of_its_routes", "openai serves ['POST /v1/rerank']")
class TakesAPath(Plain):
    def routes(self):
        return [Route("POST", "/v1/rerank", self.ask)]


@caught("it_starts_and_stops_cleanly", "Cancel tasks when `running` is left")
class LeavesATask(Plain):
    @asynccontextmanager
    async def running(self):
        self.task = asyncio.create_task(asyncio.sleep(3600))
        yield


@caught("it_starts_and_stops_cleanly", "Starting the server raised OSError('no')")
class FailsToStart(Plain):
    def running(self):
        raise OSError("no")


def _register(register, kind):
    for name, (plugin, _, _) in CASES.items():
        if issubclass(plugin, kind):
            register(name, plugin)


@hookimpl
def register_backends(register):
    _register(register, Backend)


@hookimpl
def register_samplers(register):
    _register(register, Sampler)


@hookimpl
def register_prompt_formats(register):
    _register(register, PromptFormat)


@hookimpl
def register_drafters(register):
    _register(register, Drafter)


@hookimpl
def register_frontends(register):
    _register(register, Frontend)
