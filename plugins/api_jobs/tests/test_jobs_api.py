"""The routes and bad input, on the real model."""

import json
import uuid

import jsonschema
import pytest

from booster_api_jobs._messages import engine_messages
from booster_core import Image, Message

FRANCE = "What is the capital of France?"
USER = {"role": "user", "content": "Hi"}


def body(**more):
    return {"id": str(uuid.uuid4()), "prompt": "Hi", "max_tokens": 1} | more


def chat(*messages, **more):
    return {"prompt": None, "messages": list(messages)} | more


@pytest.mark.parametrize("path", ["/jobs", "/jobs/"])
def test_a_posted_job_is_answered(real, path):
    posted = body(prompt=FRANCE, session="", model="", max_tokens=12, temperature=0)
    assert real.call("POST", path, posted) == (200, {"id": posted["id"], "status": "queued"})
    job = real.ended(posted["id"])
    assert (job["id"], job["status"], job["prompt"]) == (posted["id"], "finished", FRANCE)
    assert "Paris" in job["output"]


def test_the_status_route_gives_only_the_status(real):
    assert real.call("GET", f"/jobs/status/{real.run()['id']}") == (200, {"status": "finished"})


def test_a_finished_job_has_its_usage_and_reason(real):
    job = real.run(FRANCE, max_tokens=3)
    assert (job["reason"], job["usage"]["output_tokens"]) == ("length", 3)
    assert job["usage"]["prompt_tokens"] > 7


def test_a_stop_string_ends_the_output(real):
    job = real.run(FRANCE, max_tokens=20, stop="Paris")
    assert (job["reason"], job["output"]) == ("stop", "The capital of France is ")


def test_delete_stops_a_job_and_keeps_its_text(real):
    job_id = real.endless(prompt="Write a long story.", logit_bias={"2": -100})
    so_far = real.get(job_id)
    real.stop(job_id)
    job = real.get(job_id)
    assert (so_far["status"], job["status"], job["reason"]) == ("processing", "stopped", "deleted")
    assert job["output"].startswith(so_far["output"])


def test_delete_leaves_a_finished_job_as_it_is(real):
    job = real.run()
    answer = real.call("DELETE", f"/jobs/{job['id']}")
    assert answer == (200, {"status": "stopped", "already": "finished"})
    assert real.get(job["id"]) == job


def test_a_session_remembers(real):
    real.run("My name is Ada.", session="ada", max_tokens=8)
    assert "Ada" in real.run("What is my name?", session="ada", max_tokens=16)["output"]


def test_a_job_may_be_a_whole_conversation(fake):
    parts = [{"type": "text", "text": "Two"}, {"type": "text", "text": "parts ü"}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        USER,
        {"role": "assistant", "content": "Hello.", "refusal": None},
        {"role": "user", "content": parts},
    ]
    job = fake.run(**chat(*messages))
    assert job["output"] == fake.expected("Hi", "Hello.", "Two\nparts ü", system="Be brief.")
    assert (job["messages"], "prompt" in job) == (messages, False)


def test_an_image_in_a_message_reaches_the_engine_at_its_place():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    parts = [{"type": "text", "text": "What is "}, image, {"type": "text", "text": "?"}]
    (fields,) = engine_messages([{"role": "user", "content": parts}])
    message = Message(**fields)
    assert (message.content, message.images) == ("What is ?", (Image(data=bytes(3), at=8),))


@pytest.mark.parametrize("given", [{"prompt": FRANCE}, chat({"role": "user", "content": FRANCE})])
def test_the_output_keeps_to_a_schema(real, given):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    job = real.run(**given, json_schema=schema | {"additionalProperties": False}, max_tokens=30)
    assert (job["reason"], json.loads(job["output"])) == ("stop", {"city": "Paris"})


def test_a_schema_that_cannot_be_enforced_is_refused_only_if_strict(real):
    schema = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    status, answer = real.call("POST", "/jobs", body(json_schema=schema))
    assert (status, answer["error"].startswith("json_schema")) == (400, True)
    assert real.run(json_schema=schema, strict=False)["output"].startswith("[")


def test_jobs_are_listed_newest_first_with_their_status(fake):
    def listed(query):
        status, page = fake.call("GET", f"/jobs?{query}")
        assert status == 200, page
        return [(job["id"], job["status"]) for job in page["jobs"]], page["next"]

    finished = (fake.run(session="listed")["id"], "finished")
    running = (fake.endless(session="listed"), "processing")
    queued = (fake.post(session="listed"), "queued")
    outside = (fake.run()["id"], "finished")
    page, cursor = listed("limit=2")
    assert page == [outside, queued]
    assert listed(f"limit=2&after={cursor}")[0] == [running, finished]
    assert listed("session=listed") == ([queued, running, finished], None)
    assert listed("unfinished=true") == ([queued, running], None)
    fake.erase(session="listed")
    assert listed("session=listed") == ([], None)


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "after=x", "after=%C3%A9", "sesion=a"])
def test_a_bad_parameter_of_a_listing_is_named(real, query):
    status, answer = real.call("GET", f"/jobs?{query}")
    assert (status, answer["error"].partition(":")[0]) == (400, query.partition("=")[0])


def test_health_has_the_pods_and_loads(real):
    status, health = real.call("GET", "/health")
    assert (status, health["podCount"]) == (200, len(real.call("GET", "/stats")[1]["pods"]))
    assert {"cpuLoad", "gpuLoad"} <= set(health)


@pytest.mark.parametrize("route", ["GET /jobs", "GET /jobs/status", "DELETE /jobs"])
def test_an_unknown_job_is_a_404(real, route):
    status, answer = real.call(*f"{route}/{uuid.uuid4()}".split())
    assert (status, "there is no job" in answer["error"]) == (404, True)


def test_the_openapi_description_fits_its_example_and_the_answers(real):
    document = real.call("GET", "/openapi.json")[1]

    def check(value, described):
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": document["components"]})

    def call(method, path, job_id="", posted=None):
        status, answer = real.call(method, path.format(id=job_id), posted)
        check(answer, document["paths"][path][method.lower()]["responses"][str(status)])
        return status

    described = document["paths"]["/jobs"]["post"]["requestBody"]
    example = described["content"]["application/json"]["example"]
    check(example, described)
    with pytest.raises(jsonschema.ValidationError):
        check(example | {"id": "job-1"}, described)
    assert [call("POST", path, posted=example) for path in ("/jobs", "/jobs/")] == [200, 400]
    real.ended(example["id"])
    assert call("GET", "/jobs") == 200
    conversation = {"id": str(uuid.uuid4()), "messages": [USER], "max_tokens": 1}
    check(conversation, described)
    assert call("POST", "/jobs", posted=conversation) == 200
    assert call("GET", "/jobs/{id}", real.ended(conversation["id"])["id"]) == 200
    for route in ("GET /jobs/{id}", "GET /jobs/status/{id}", "DELETE /jobs/{id}"):
        assert [call(*route.split(), job) for job in (example["id"], uuid.uuid4())] == [200, 404]


def test_keys_may_have_any_letter_case(real):
    job_id = str(uuid.uuid4())
    posted = {"ID": job_id, "Prompt": "Hi", "SESSION": "Case", "Max_Tokens": 1, "model": None}
    assert real.call("POST", "/jobs", posted)[0] == 200
    assert real.ended(job_id)["session"] == "Case"


@pytest.mark.parametrize("spell", [str.upper, "{{{}}}".format, lambda text: text.replace("-", "")])
def test_all_spellings_of_a_uuid_are_one_id(real, spell):
    job_id = real.run()["id"]
    assert real.get(spell(job_id))["id"] == job_id
    assert real.call("POST", "/jobs", body(id=spell(job_id)))[0] == 400


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ({"id": "job-1"}, 400, "should be a UUID"),
        ({"id": None}, 400, "id: is required"),
        ({"id": 7}, 400, "id: should be"),
        ({"prompt": None}, 400, "prompt: is required"),
        ({"prompt": " \n"}, 400, "prompt: may not be empty"),
        ({"prompt": "word " * 3000}, 400, "context"),
        (chat(), 400, "messages: may not be empty"),
        (chat(USER, prompt="Hi"), 400, "prompt: does not go with `messages`"),
        (chat(USER, system="Hi"), 400, "system: does not go with `messages`"),
        (chat(USER, session="a"), 400, "session: does not go with `messages`"),
        (chat(USER, "Hi"), 400, "messages.1: should be an object"),
        (chat(USER | {"role": "tool"}), 400, "messages.0.role: should be"),
        (chat(USER | {"content": None}), 400, "messages.0.content: is required"),
        (chat(USER | {"content": [{"type": "file"}]}), 400, "messages.0.content.0: should"),
        (chat(*[USER] * 20_001), 400, "at most 20000 messages"),
        ({"json_schema": "object"}, 400, "json_schema: should be an object"),
        ({"sesion": "a"}, 400, "did you mean 'session'"),
        ({"options": {}}, 400, "did you mean 'sampler_options'"),
        ({"session": "s" * 257}, 400, "session: should"),
        ({"model": "nonesuch"}, 404, "smollm2"),
        ({"model": 3}, 400, "model: should be"),
        ({"temperature": 9}, 400, "temperature: should be"),
        ({"max_tokens": 0}, 400, "max_tokens: should be"),
        ({"overflow": "wipe"}, 400, "overflow: should be"),
        ({"stop": [1]}, 400, "stop.0: should be"),
        ({"sampler": "nonesuch"}, 400, "unknown sampler"),
        ({"sampler_options": {"nonesuch": 1}}, 400, "nonesuch"),
        ({"logit_bias": {"9999999": 1}}, 400, "9999999"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_job_is_refused_and_not_stored(real, more, status, words):
    posted = body(**more)
    got, answer = real.call("POST", "/jobs", posted)
    assert got == status
    assert words in answer["error"]
    assert real.call("GET", f"/jobs/{posted['id']}")[0] == 404
