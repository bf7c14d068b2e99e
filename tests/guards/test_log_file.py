"""The `--log` file, each time in a process of its own, as logging's settings are global."""

import subprocess
import sys

import pytest

from support.loopback import Handler, Site

START = """
import logging, pathlib, resource, sys
from booster_config_file.logs import configure_log, log_to_terminal
path, logger = pathlib.Path(sys.argv[1]), logging.getLogger("booster_core")
configure_log(log_to_terminal(silent=True), path, debug={debug}, as_json=False)
"""


def log_after(code, folder, *, debug=False):
    command = [sys.executable, "-B", "-c", START.format(debug=debug) + code, folder / "log"]
    subprocess.run(command, check=True, capture_output=True)
    return (folder / "log").read_text()


def test_a_log_that_was_deleted_to_free_the_disk_is_begun_again(tmp_path):
    code = """
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
for _ in range(50):
    logger.info("before")
path.unlink()
for _ in range(2):
    logger.info("after")
"""
    assert "after" in log_after(code, tmp_path)


@pytest.mark.parametrize("debug", [False, True])
def test_a_fetched_url_is_logged_only_for_debugging(tmp_path, debug):
    class Empty(Handler):
        def do_GET(self):
            self.answer(200)

    with Site(Empty) as site:
        code = f"import httpx2; httpx2.get('{site.url}/a.png?token=s3cret', trust_env=False)"
        assert ("s3cret" in log_after(code, tmp_path, debug=debug)) == debug
