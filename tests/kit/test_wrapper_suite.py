"""EngineWrapperSuite passes a sound filter, and tells a faulty wrapper what to fix."""

import pytest

from booster_core.testing import EngineWrapperSuite
from support.plugins import install_plugin

# Each has a wrapper, the test that must fail, and what its failure must say.
FAULTS = [
    ("leavesopen", "closing_an_answer_stops_the_work", "aclosing"),
    ("dropsreasoning", "events_pass_through", "Yield every kind of event"),
    ("swallowserrors", "a_refusal_passes_through", "Let errors pass"),
    ("swallowserrors", "an_error_within_an_answer_passes_through", "Let errors pass"),
    ("swallowserrors", "cancelling_an_answer_stops_the_work", "swallowed a cancellation"),
    ("startsearly", "a_refusal_passes_through", "nothing before the Engine's Started"),
    ("startsearly", "it_stacks", "Yield Started once"),
    ("holdsallback", "closing_an_answer_stops_the_work", "Yield Started as soon as it comes"),
    ("rebuildsrequests", "each_tenants_request_reaches_the_engine_as_its_own", "lost the tenant"),
    ("rebuildsrequests", "a_request_keeps_its_deadline_and_its_privacy", "model_copy"),
    ("rebuildsrequests", "a_string_is_taken_as_a_request", "GenerateRequest.of"),
    ("sharesacache", "each_tenants_request_reaches_the_engine_as_its_own", "apart by"),
    ("forgetstoforward", "it_starts_and_stops_the_engine", "did not start the Engine"),
    ("forgetstoforward", "closing_it_closes_the_engine", "super().close()"),
    ("forgetstoforward", "deleted_text_is_forgotten", "super().forget(records)"),
    ("forgetstoforward", "results_pass_through", "`count_tokens` gave None"),
    ("leavesatask", "it_starts_and_stops_the_engine", "Cancel tasks"),
    ("unready", "it_stacks", "The factory raised FileNotFoundError"),
    ("filter", "it_stacks", "It stayed off"),
]


@pytest.fixture(scope="module", autouse=True)
def _wrappers(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("wrappers")
        install_plugin(folder, patch, "wrappers", module="support.wrapper_plugins")
        yield


class TestFilter(EngineWrapperSuite):
    name = "filter"
    options = {"word": "password"}  # noqa: RUF012


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """What each of FAULTS failed with, by its place. All run in one inner pytest."""
    folder, found = tmp_path_factory.mktemp("faulty"), {}

    class Recorder:
        def pytest_runtest_makereport(self, item, call):
            if call.excinfo:
                found[int(item.cls.__name__.removeprefix("Test"))] = str(call.excinfo.value)

    file = folder / "test_faulty_wrappers.py"
    lines, tests = ["from booster_core.testing import EngineWrapperSuite"], []
    for place, (name, test, _) in enumerate(FAULTS):
        options = {} if name == "filter" else {"word": "on"}
        timeout_s = 0.1 if name == "holdsallback" else 10
        body = f"name, options, timeout_s = {name!r}, {options}, {timeout_s}"
        lines.append(f"class Test{place}(EngineWrapperSuite): {body}")
        tests.append(f"{file}::Test{place}::test_{test}")
    file.write_text("\n".join(lines))
    flags = ["--disable-plugin-autoload", "--tb=no", "-q", f"--basetemp={folder / 'tmp'}"]
    pytest.main([*flags, f"--rootdir={folder}", *tests], [Recorder()])
    return found


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault[0]}-{fault[1]}")
def test_a_fault_is_caught_with_its_fix(failures, fault):
    assert fault[-1] in failures.get(FAULTS.index(fault), "it passed")
