"""Where keys come from, what they open, and what they keep apart."""

import errno
import json
import os
import ssl
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from booster_core import InvalidSettings, ServerLimits, Unauthorized
from booster_core._contracts.errors import Forbidden
from booster_core._server.browsers import BrowserRules
from booster_core._server.gate import ServerGate
from booster_core._server.request_context import REQUEST_CONTEXT
from support.certificates import self_signed
from support.core import read_keys, read_tls
from support.server import Server, booster, wait_until

SECRETS = {"ann": "ann-s3cret-0123456789", "bob": "bob-s3cret-0123456789", "root": "r00t-s3cret-01"}


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def keys_of(*api_keys, file=None, **flags):
    return read_keys({"api_keys": api_keys, **flags}, file, None)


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


def test_a_changed_file_counts_without_a_restart_even_if_a_line_is_broken(keyed, folder):
    def status(secret):
        return keyed.call("GET", "/loaded", headers=bearer(secret))[0]

    before = (file := folder / "keys").read_text()
    file.write_text(before + "cy:s3cret-of-cy\n")
    wait_until(lambda: status("s3cret-of-cy") == 200)
    file.write_text(before + "not a s3cret\n")
    wait_until(lambda: status("s3cret-of-cy") == 401, 10)
    assert status(SECRETS["ann"]) == 200
    assert "keys, line 2 should be KEY" in keyed.log
    file.unlink()
    wait_until(lambda: status(SECRETS["ann"]) == 401, 10)
    assert status(SECRETS["bob"]) == 200
    file.write_text(before)
    assert status(SECRETS["ann"]) == 200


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
    monkeypatch.setattr("booster_core._server.keys._FRESH_S", 0)
    (file := tmp_path / "keys").write_text("one\n")
    keys = keys_of(file=file)
    file.write_text("")
    with pytest.raises(Unauthorized):
        keys.find(bearer("one"))
    assert keys.are_needed


class KeyFiles:
    """Two files of keys, which are looked at on every call."""

    def __init__(self, folder):
        self.users, self.admins = folder / "users", folder / "admins"
        self.users.write_text("ann:a\nbob:b\n")
        self.admins.write_text("root:r\nops:o\n")
        self.gate = ServerGate(read_keys({}, self.users, self.admins), ServerLimits())
        self.gate.open()

    def valid(self, secrets="abro"):
        """Those of these one-letter keys that are admitted, in upper case if as an admin."""
        admitted = ""
        for secret in secrets:
            with suppress(Unauthorized), self.gate.admit("test", bearer(secret)):
                admitted += secret.upper() if REQUEST_CONTEXT.get().is_admin else secret
        return admitted


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr("booster_core._server.keys._FRESH_S", 0)
    return KeyFiles(tmp_path)


FAULTS = {
    "a malformed line": b"ann:a\nnot a key\n",
    "its own line malformed": b"ann:a\r\nbob:b revoked\r\n",
    "a byte that is not UTF-8": b"# Ren\xe9\rann:a\r",
    "UTF-16 cut short": "ann:a\nbob".encode("utf-16")[:-1],
    "too many keys": b"ann:a\n" + b"".join(b"n:%d\n" % number for number in range(4096)),
    "too many bytes": b"ann:a\n#" + b"." * 2**20,
    "another name": b"ann:a\ncy:b\nnot a key\n",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_file_revokes_what_it_lacks_and_keeps_the_rest(files, fault, caplog):
    files.users.write_bytes(FAULTS[fault])
    assert files.valid() == "aRO"
    assert (files.gate.has_key("ann"), files.gate.has_key("bob")) == (True, False)
    assert caplog.text.count("Until that is fixed, 1 of its keys work") == 1


def test_a_faulty_file_adds_no_key_until_it_is_fixed(files):
    files.users.write_text("<<<<<<< ours\nann:a\n=\ncy:c\n>>>>>>> theirs\n")
    assert files.valid("abc=") == "a"
    files.users.write_text("ann:a\ncy:c\n")
    assert files.valid("abc=") == "ac"


@pytest.mark.parametrize("in_its_place", [lambda _: None, os.mkdir, os.mkfifo])
def test_a_file_that_is_gone_revokes_all_its_keys(files, in_its_place):
    files.users.unlink()
    in_its_place(files.users)
    assert files.valid() == "RO"


def test_an_unreadable_file_has_no_keys_until_a_read_succeeds(files, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    files.users.write_text("ann:a\n")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        assert files.valid() == "RO"
    assert caplog.text.count("Too many open files") == 1
    assert files.valid() == "aRO"


def test_keys_from_a_pipe_stay(monkeypatch):
    monkeypatch.setattr("booster_core._server.keys._FRESH_S", 0)
    reader, writer = os.pipe()
    os.write(writer, b"ann:a")
    os.close(writer)
    keys = keys_of(file=Path(f"/dev/fd/{reader}"))
    os.close(reader)
    assert keys.find(bearer("a")).tenant == "ann"


def test_losing_every_admin_key_promotes_nobody(files):
    files.admins.unlink()
    assert files.valid() == "ab"


@pytest.mark.parametrize("rest", ["ops:o\n", "ops:o\nnot a key\n"])
@pytest.mark.parametrize("name", ["root", "cy"])
def test_an_admin_key_that_moves_to_the_other_file_is_demoted(files, name, rest):
    files.users.write_text(f"ann:a\nbob:b\n{name}:r\n")
    files.valid()
    files.admins.write_text(rest)
    assert files.valid() == "abrO"


def test_a_key_with_two_names_is_refused_and_holds_up_no_revocation(files, caplog):
    files.users.write_text("ann:a\ncy:r\n")
    assert files.valid() == "aO"
    assert caplog.text.count("'root' and 'cy' have the same key") == 1
    files.users.write_text("ann:a\n")
    assert files.valid() == "aRO"


def test_a_server_without_keys_has_every_name():
    assert ServerGate(keys_of(), ServerLimits()).has_key("anyone")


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
