"""With several key names and no admin key, a model is changed only by the name that stored it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest

from booster_cmd_models.owners import Writer
from booster_core import Forbidden, Preset, ServerLimits
from booster_core._server.gate import ServerGate
from booster_core._server.guarded_engine import GuardedLibrary
from booster_core._server.request_context import REQUEST_CONTEXT
from support.core import open_library, open_store, read_keys
from support.hub import write_gguf
from support.server import Server


class Clients:
    """A server's library with blocking calls. Each key's secret is its name."""

    def __init__(self, plugins, names=(), admins=(), file=None):
        flags = {
            "api_keys": [f"{name}:{name}" for name in names],
            "admin_keys": [f"{name}:{name}" for name in admins],
        }
        self.gate = ServerGate(read_keys(flags, file, None), ServerLimits())
        self.gate.open()
        store = open_store(plugins=plugins)
        self.library = GuardedLibrary(open_library(store), REQUEST_CONTEXT.get)

    def pull(self, key, reference, name=None):
        self.follow(key, lambda: self.library.pull(reference, name=name))

    def create(self, key, name):
        self.follow(key, lambda: self.library.create(name, base="base", preset=Preset(system=key)))

    def remove(self, key, name):
        with self.gate.admit("test", {"x-api-key": key}):
            asyncio.run(self.library.remove(name))

    def follow(self, key, start):
        async def run():
            async with aclosing(start()) as steps:
                async for _ in steps:
                    pass

        with self.gate.admit("test", {"x-api-key": key}):
            asyncio.run(run())


@pytest.fixture(autouse=True)
def base(pull, tmp_path):
    """A model that the operator stored."""
    return pull(write_gguf(tmp_path / "base.gguf")[0], name="base").model


@pytest.fixture
def clients(plugins):
    return Clients(plugins, ["ann", "bob", "default"])


@pytest.fixture
def types(hub, gguf_files):
    files = gguf_files("tiny-Q4_K_M", file_type=15) | gguf_files("tiny-Q8_0", file_type=7)
    hub.publish("acme/tiny", files)


CHANGES = {
    "remove": lambda clients, key, name: clients.remove(key, name),
    "create": lambda clients, key, name: clients.create(key, name),
    "pull": lambda clients, key, name: clients.pull(key, "acme/tiny", name),
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_its_owner_changes_a_model_however_it_is_spelled(clients, store, weights, change):
    clients.create("ann", "hers")
    before = store.list()
    for name in "hers", "HERS", "Hers:Latest":
        with pytest.raises(Forbidden, match="belongs to another key"):
            CHANGES[change](clients, "bob", name)
    assert store.list() == before
    CHANGES[change](clients, "ann", "HERS")
    assert store.list() != before


@pytest.mark.parametrize("change", CHANGES)
def test_the_operators_models_belong_to_the_key_named_default(clients, weights, change):
    with pytest.raises(Forbidden):
        CHANGES[change](clients, "ann", "base")
    CHANGES[change](clients, "default", "base")


def written_by(owner, store):
    store = open_store(store.root, store.plugins)
    store.writer = Writer(owner)
    return store


def test_a_damaged_manifest_is_the_operators_to_clear(clients, store):
    clients.create("ann", "hers")
    next(store.root.glob("manifests/hers-*")).write_text("{")
    with pytest.raises(Forbidden):
        clients.create("bob", "hers")
    store.remove("hers")


@pytest.mark.parametrize(
    ("keys", "key"),
    [({}, ""), ({"names": ["cy"]}, "cy"), ({"names": ["ann"], "admins": ["root"]}, "root")],
    ids=["no keys", "one name", "an admin"],
)
def test_other_servers_change_any_model(clients, plugins, store, keys, key):
    clients.create("ann", "hers")
    for name in "hers", "base":
        Clients(plugins, **keys).remove(key, name)
    assert store.list() == []


def test_names_that_come_and_go_give_no_key_anothers_model(plugins, tmp_path, monkeypatch):
    monkeypatch.setattr("booster_core._server.keys._FRESH_S", 0)
    (file := tmp_path / "keys").write_text("ann:ann")
    clients = Clients(plugins, file=file)
    clients.create("ann", "hers")
    for text in "ann:ann\nbob:bob", "bob:bob\n":
        file.write_text(text)
        with pytest.raises(Forbidden):
            clients.remove("bob", "hers")


def test_of_two_keys_that_race_for_a_name_one_gets_it(clients, store):
    start = threading.Barrier(3)

    def create(key):
        start.wait()
        clients.create(key, "new")

    with ThreadPoolExecutor() as pool:
        with store.reserve("new", pytest.fail):  # so that neither finds the name taken at first
            tries = {key: pool.submit(create, key) for key in ("ann", "bob")}
            start.wait()
        errors = {key: each.exception() for key, each in tries.items()}
    model = store.get("new")
    assert errors.pop(model.owner) is None
    assert model.preset.system == model.owner
    assert [type(error) for error in errors.values()] == [Forbidden]


@pytest.mark.parametrize("change", CHANGES)
def test_an_unfinished_pull_is_its_owners(clients, store, weights, change):
    written_by("ann", store).workspace("hers", "a" * 64).joinpath("part").write_text("1")
    with pytest.raises(Forbidden):
        CHANGES[change](clients, "bob", "hers")
    assert list(store.unfinished()) == ["hers"]
    CHANGES[change](clients, "ann", "hers")


def test_any_key_may_pull_what_is_up_to_date_and_gains_nothing(clients, store, weights):
    clients.pull("ann", "acme/tiny")
    written_by("ann", store).workspace("acme/tiny:Q4_K_M", "a" * 64)
    clients.pull("bob", "acme/tiny")
    assert store.find("tiny").owner == "ann"
    assert list(store.unfinished()) == ["acme/tiny:Q4_K_M"]


def test_a_catalogs_model_cannot_be_hidden(clients, store, catalog, gguf):
    catalog.install("theirs:latest", gguf(seed=1))
    catalog.publish("theirs:latest", gguf(seed=1))
    clients.pull("bob", "theirs:latest")
    catalog.publish("theirs:latest", gguf(seed=2))
    with pytest.raises(Forbidden):
        clients.pull("bob", "theirs:latest")
    with pytest.raises(Forbidden):
        clients.create("bob", "Theirs")
    assert store.find("theirs").read_only


@pytest.mark.parametrize(
    "name",
    [
        "tiny",
        "tiny:latest",
        "tiny.gguf",
        "tiny:q8_0",
        "acme/tiny",
        "acme/tiny:Q4_K_M",
        "acme/tiny:Q8_0.bin",
        "hf.co/acme/tiny:Q8_0",
        "huggingface.co/acme/tiny:latest",
    ],
)
def test_no_name_takes_the_requests_for_anothers_model(clients, types, name):
    clients.pull("ann", "acme/tiny:Q8_0")
    with pytest.raises(Forbidden, match="which means acme/tiny:Q8_0"):
        clients.create("bob", name)
    clients.create("ann", name)


def test_a_short_name_is_not_taken_in_two_steps(clients, types):
    clients.pull("ann", "acme/tiny:Q8_0")
    clients.create("bob", "bob/tiny:v1")  # now `tiny` is short for both
    clients.pull("bob", "acme/tiny:Q4_K_M")  # and the repository's default type is his
    for name in "tiny", "acme/tiny:Q4_K_M":
        with pytest.raises(Forbidden, match="would get the requests"):
            clients.create("bob", name)


def test_a_key_renews_its_model_though_a_longer_name_came_later(clients, types):
    clients.create("bob", "tiny")
    clients.pull("ann", "acme/tiny:Q8_0")
    clients.create("bob", "tiny")


def test_owners_hold_over_http_and_after_a_restart(tiny, store):
    def status(server, key, method, route, **body):
        return server.fetch(method, f"/api/{route}", body, {"x-api-key": key})[0]

    flags = ["--api-key=ann:ann", "--api-key=bob:bob", "--grpc-port=off"]
    with Server(*flags) as server:
        assert status(server, "ann", "POST", "copy", source="base", destination="hers") == 200
    with Server(*flags, "--model", tiny) as server:
        assert [
            status(server, "bob", "DELETE", "delete", model="library/hers"),
            status(server, "bob", "POST", "copy", source="base", destination="HERS"),
            status(server, "bob", "POST", "create", model="hers", stream=False, **{"from": "base"}),
            status(server, "bob", "POST", "copy", source="base", destination=tiny.name),
            status(server, "bob", "POST", "copy", source="hers", destination="his"),
            status(server, "ann", "DELETE", "delete", model="his"),
            status(server, "ann", "DELETE", "delete", model="hers"),
        ] == [403, 403, 403, 400, 200, 403, 200]
    assert {model.name: model.owner for model in store.list()} == {"base": "", "his:latest": "bob"}
