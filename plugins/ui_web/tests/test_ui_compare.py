"""Compare gives both sides the same conditions, and says which was quicker."""

import re

from playwright.sync_api import expect

from support.server import wait_until

CHAT = "/v1/chat/completions"
PROMPT = "Tell me about the history of the bicycle."
WORK = ("steps", "computed_tokens", "drafted_tokens", "accepted_tokens", "cached_tokens")


def sides(tab):
    return [tab.page.get_by_role("region", name=name) for name in ("Left", "Right")]


def compare(tab, prompt):
    tab.page.get_by_label("Prompt for both").fill(prompt)
    tab.button("Send").click()


def test_both_sides_do_the_same_work_whatever_came_before(visit, server):
    body = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": 24, "temperature": 0}
    # This leaves the prompt in the prefix cache, and the answer in the drafter's history.
    text = server.call("POST", CHAT, body)[1]["choices"][0]["message"]["content"]
    tab = visit(server, "#compare")
    left, right = sides(tab)
    right.get_by_text("Settings: Sampler janus").click()
    right.get_by_label("Sampler").select_option("")
    tab.held = []
    compare(tab, PROMPT)
    totals = []
    for _ in range(4):  # a warm-up and an answer for each side
        route = tab.wait_for_held()
        totals.append(server.stats())
        route.continue_(post_data=body | route.request.post_data_json)
    expect(tab.page.locator(".verdict")).to_contain_text(re.compile("was quicker|level in speed"))
    totals.append(server.stats())
    work = [{name: totals[at + 1][name] - totals[at][name] for name in WORK} for at in (1, 3)]
    assert work[0] == work[1]
    assert work[0]["cached_tokens"] == 0
    assert work[0]["steps"] > 20  # drafts from the earlier answer would leave a few steps
    for side in left, right:
        expect(side.locator(".answer > .markdown")).to_have_text(text)
        expect(side).to_contain_text(re.compile(r"(?<!\d)0 of \d+ cached"))
        expect(side).not_to_contain_text("Loading")


def test_loading_is_timed_apart(visit, server):
    assert server.call("POST", "/unload", {"model": "smollm2"})[0] == 200
    tab = visit(server, "#compare")
    left, right = sides(tab)
    compare(tab, "Hi")
    expect(tab.page.locator(".verdict")).to_contain_text("too short to compare")
    expect(left).to_contain_text(re.compile(r"Loading the model took [\d.]+ m?s, which is not"))
    expect(left).to_contain_text("to first token")
    expect(right).not_to_contain_text("Loading")
    assert [request["max_tokens"] for request in tab.sent[::2]] == [2, 2]


def test_the_verdict_names_the_quicker_side_unless_they_are_level(tab):
    def verdict(*figures, together=False):
        def side(name, output_s, first_token_s, cached_tokens=0):
            usage = {"output_tokens": 101, "output_s": output_s, "cached_tokens": cached_tokens}
            return {"name": name, "answer": {"usage": usage, "first_token_s": first_token_s}}

        both = [side("Left", *figures[0]), side("Right", *figures[1])]
        script = "async (given) => (await import('./ui/verdict.js')).verdict(...given)"
        return tab.page.evaluate(script, [both, {"ranTogether": together}])

    assert verdict((2, 0.9), (4, 0.3)) == [
        "Left was quicker: 50.0 against 25.0 tokens/s.",
        "Right began sooner: 300 ms against 900 ms to first token.",
    ]
    assert verdict((2, 0.04), (2.1, 0.06)) == [
        "They are level in speed: 50.0 and 47.6 tokens/s.",
        "They are level in time to first token: 40 ms and 60 ms.",
    ]
    result, _, together, cached = verdict((4, 1), (2, 1, 30), together=True)
    assert result.startswith("Right was quicker")
    assert "at the same time" in together
    assert cached.startswith("Right had part of its prompt cached")


def test_two_samplers_get_one_prompt_and_status_plots_it(tab, server):
    tab.view("Compare")
    left, right = sides(tab)
    tab.will_ramble()
    compare(tab, "Say something.")
    expect(right).to_contain_text("Waiting for its turn")
    expect(left.locator(".markdown p")).to_be_visible()
    tab.view("Status")
    expect(tab.page.get_by_role("region", name="Queue")).to_contain_text("1 running")
    throughput = tab.page.get_by_role("region", name="Throughput")
    expect(throughput.locator("strong").first).not_to_have_text("0")
    line = throughput.locator("path.series-0")
    expect(line).not_to_have_attribute("d", line.get_attribute("d"))
    expect(tab.page.locator("dl").last).to_contain_text("sampler_janus")
    tab.view("Compare")
    tab.page.keyboard.press("Escape")
    expect(right).to_contain_text("Stopped")
    expect(tab.page.locator(".verdict")).to_contain_text("There is no result")
    wait_until(lambda: server.stats()["running"] == 0, 30)
    tab.extra = {"max_tokens": 3}
    tab.page.get_by_role("checkbox", name="One after the other").uncheck()
    tab.button("Send").click()
    expect(tab.page.locator(".verdict")).to_contain_text("They ran at the same time")
    for side in left, right:
        expect(side).to_contain_text(re.compile(r"(?<!\d)0 of \d+ cached"))
    asked = [request for request in tab.sent if "max_tokens" not in request]
    assert [request.get("sampler") for request in asked] == [None, None, "janus"]
    question = {"role": "user", "content": "Say something."}
    assert [request["messages"] for request in asked] == [[question]] * 3
