"""Where keys come from, what they open, and what they keep apart."""

import json
import ssl
import subprocess
from contextlib import closing

import httpx
import psutil
import pytest

from booster_core import InvalidSettings, Unauthorized
from booster_core._config.access import read_keys, read_tls
from booster_core._config.flags import Flags
from booster_core._errors import Forbidden
from booster_core._server.browsers import BrowserRules
from support.certificates import self_signed
from support.server import Server, booster, wait_until

SECRETS = {"ann": "ann-s3cret-0123456789", "bob": "bob-s3cret-0123456789", "root": "r00t-s3cret-01"}


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def keys_of(*api_keys, file=None, **flags):
    return read_keys(Flags({"api_keys": api_keys, **flags}, {}), file, None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keyed")


@pytest.fixture(scope="module")
def keyed(tiny, folder):
    """One key from each source."""
    (folder / "keys").write_text(f"ann:{SECRETS['ann']}\n")
    flags = ["--api-key-file", folder / "keys", "--admin-key", f"root:{SECRETS['root']}"]
    flags += ["--debug", "--log", folder / "log", "--predict", 1, "--backend", "llamacpp"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOOSTER_API_KEY", f"bob:{SECRETS['bob']}")
        server = Server("--model", tiny, *flags, home=folder)
    with server:
        yield server


@pytest.mark.parametrize("name", SECRETS)
def test_each_source_and_header_opens_the_server(keyed, name):
    secret = SECRETS[name]
    for headers in bearer(secret), {"X-Api-Key": secret}, {"Authorization": f"bearer  {secret}"}:
        assert keyed.call("GET", "/stats", headers=headers)[0] == 200


@pytest.mark.parametrize(
    "headers",
    [
        {},
        bearer(""),
        bearer(SECRETS["ann"][:-1]),
        bearer(SECRETS["ann"].upper()),
        bearer("ann"),
        bearer("é"),
        {"authorization": f"Basic {SECRETS['ann']}"},
    ],
)
@pytest.mark.parametrize("path", ["/stats", "/no/such/route"])
def test_anything_else_gets_401_and_learns_nothing(keyed, headers, path):
    with closing(keyed.send("GET", path, headers=headers)) as connection:
        response = connection.getresponse()
        assert (response.status, response.getheader("www-authenticate")) == (401, "Bearer")
        assert b"/metrics" not in response.read()


def test_keys_share_no_cached_prefix(keyed):
    def cached(name):
        body = {"prompt": "the same long text " * 5}
        usage = keyed.call("POST", "/completions", body, bearer(SECRETS[name]))[1]["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached("ann"), cached("bob")] == [0, 0]
    assert cached("ann") > 0


def test_only_an_admin_key_changes_models(keyed):
    def delete(name):
        return keyed.call("DELETE", "/api/delete", {"model": "absent"}, bearer(SECRETS[name]))[0]

    assert (delete("ann"), delete("root")) == (403, 404)


def test_a_changed_file_counts_without_a_restart_and_a_broken_one_does_not(keyed, folder):
    def status(secret):
        return keyed.call("GET", "/loaded", headers=bearer(secret))[0]

    before = (file := folder / "keys").read_text()
    file.write_text(before + "cy:s3cret-of-cy\n")
    wait_until(lambda: status("s3cret-of-cy") == 200)
    file.write_text("not a s3cret\n")
    wait_until(lambda: status("s3cret-of-cy") and "stay as they were" in keyed.log)
    assert status("s3cret-of-cy") == 200
    file.write_text(before)
    wait_until(lambda: status("s3cret-of-cy") == 401)


def test_no_key_is_logged_or_given_to_a_worker(keyed, folder):
    keyed.call("GET", f"/{SECRETS['bob']}?key={SECRETS['ann']}", headers=bearer("wrong-s3cret"))
    keyed.call("GET", "/stats", headers=bearer(SECRETS["bob"]) | {"x-request-id": "last"})
    wait_until(lambda: "id=last" in keyed.log)
    assert "key=bob" in keyed.log
    (worker,) = psutil.Process(keyed.process.pid).children()
    assert "s3cret" not in keyed.log + (folder / "log").read_text() + str(worker.environ())


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfann:k#1=\r\n",
        "# ours\r\n\r\n ann: k#1=  # hers".encode("utf-16"),
        b'"ann:k#1="\r',
        b"ann: 'k#1='",
    ],
)
def test_a_key_file_reads_however_it_was_saved(tmp_path, data):
    (file := tmp_path / "keys").write_bytes(data)
    assert keys_of(file=file).find(bearer("k#1=")).tenant == "ann"


@pytest.mark.parametrize("entry", ["", " ", "s3cret word", "a:b:s3cret", "s3cret:", "é-s3cret"])
def test_a_bad_key_is_refused_without_being_shown(entry):
    with pytest.raises(InvalidSettings, match="--api-key") as caught:
        keys_of(entry)
    assert "s3cret" not in str(caught.value)


def test_an_empty_source_never_gives_an_open_server(tmp_path, monkeypatch):
    (file := tmp_path / "keys").write_text("# none yet\n")
    with pytest.raises(InvalidSettings, match="has no key"):
        keys_of(file=file)
    (config := tmp_path / "config.yaml").write_text("api_key_file:\n")
    assert "this is empty" in booster("config", "check", config).stderr
    monkeypatch.setenv("BOOSTER_API_KEY", "")
    with pytest.raises(InvalidSettings, match="BOOSTER_API_KEY is empty"):
        keys_of()


def test_emptying_the_file_revokes_its_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("booster_core._guards.keys._FRESH_S", 0)
    (file := tmp_path / "keys").write_text("one\n")
    keys = keys_of(file=file)
    file.write_text("")
    with pytest.raises(Unauthorized):
        keys.find(bearer("one"))
    assert keys.are_needed


@pytest.mark.parametrize("others", ["root:new", "root:old"], ids=["replaced", "swapped"])
def test_a_change_that_clashed_counts_once_the_other_file_is_mended(
    tmp_path, monkeypatch, caplog, others
):
    monkeypatch.setattr("booster_core._guards.keys._FRESH_S", 0)
    (users := tmp_path / "users").write_text("ann:old\nbob:revoked")
    (admins := tmp_path / "admins").write_text("root:moved")
    keys = read_keys(Flags({}, {}), users, admins)
    users.write_text("ann:moved")
    assert [keys.find(bearer("moved")).tenant for _ in range(3)] == ["root"] * 3
    assert caplog.text.count("stay as they were") == 1
    admins.write_text(others)
    with pytest.raises(Unauthorized):
        keys.find(bearer("revoked"))
    assert keys.find(bearer("moved")).tenant == "ann"


def test_a_name_is_the_tenant_and_a_bare_key_keeps_its_own_for_ever():
    keys = keys_of("ann:old", "ann:new", "Default:first", "bare")
    tenants = [keys.find(bearer(secret)).tenant for secret in ("old", "new", "first", "bare")]
    assert tenants == ["ann", "ann", "", "key-9d5fee09d4c87d4f"]
    with pytest.raises(InvalidSettings, match="'ann' and 'bob' have the same key"):
        keys_of("ann:one", "bob:one")


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("localhost:8080", True),
        ("LOCALHOST.", True),
        ("127.0.0.1:1", True),
        ("[::1]:8080", True),
        ("host.docker.internal:8080", True),
        ("llm.example.org", True),
        ("rebound.example:8080", False),
        ("127.0.0.1.example", False),
        ("localhost.example", False),
        ("notlocalhost", False),
    ],
)
def test_only_the_servers_own_names_pass(host, allowed):
    rules = BrowserRules((), ["https://LLM.example.org/"])
    if allowed:
        assert rules.check({"host": host}) is None
    else:
        with pytest.raises(Forbidden, match="--allow-host"):
            rules.check({"host": host, "origin": f"http://{host}"})


def test_on_loopback_a_foreign_host_is_refused(keyed):
    assert keyed.call("GET", "/health", headers={"host": "rebound.example"})[0] == 403


def test_listening_beyond_loopback_without_a_key_warns_even_when_silent():
    server = Server("--host", "0.0.0.0", "--silent", "--grpc-port", "off")
    try:
        wait_until(lambda: "THIS SERVER IS OPEN" in server.log or server.process.poll())
        assert "--api-key-file" in server.log
    finally:
        server.__exit__()


def test_tls_serves_those_who_trust_it_and_no_plain_text(tmp_path):
    certificate, key = self_signed(tmp_path)
    with Server("--tls-cert", certificate, "--tls-key", key) as server:
        trust = ssl.create_default_context(cafile=certificate)
        answer = httpx.get(f"{server.url}/health", verify=trust, trust_env=False)
        assert json.loads(answer.text)["status"] == "ok"
        with pytest.raises(ConnectionError):
            server.call("GET", "/health")


def test_unusable_tls_files_are_named(tmp_path):
    (certificate, key), (_, other) = self_signed(tmp_path / "a"), self_signed(tmp_path / "b")
    locking = ["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word"]
    subprocess.run([*locking, "-out", locked := tmp_path / "locked.pem"], check=True)
    for files, problem in [
        ((certificate, None), "go together"),
        ((certificate, tmp_path / "absent"), "cannot be read"),
        ((certificate, other), "another certificate's"),
        ((key, certificate), "in PEM"),
        ((certificate, locked), "has a password"),
    ]:
        with pytest.raises(InvalidSettings, match=problem):
            read_tls(*files)
