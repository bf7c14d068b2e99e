"""Stands in for a coding agent under `booster launch`.

It finds its server as the real agent of its name would, asks it one thing, and writes all that it
has learnt to the file in $RECORD. With the argument `wait` it then stays, and with `exit N` it
ends with that status.
"""

import http.client
import json
import os
import signal
import sys
import time
import tomllib
from pathlib import Path
from urllib.parse import urlsplit


def find_server(name, arguments):
    """The URL to post to, the key and the model."""
    if name == "claude":
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        return url, os.environ["ANTHROPIC_AUTH_TOKEN"], os.environ["ANTHROPIC_MODEL"]
    if name == "codex":
        pairs = [arguments[at + 1] for at, flag in enumerate(arguments) if flag == "-c"]
        config = tomllib.loads("\n".join(pairs))
        provider = config["model_providers"][config["model_provider"]]
        return provider["base_url"] + "/responses", os.environ[provider["env_key"]], config["model"]
    config = json.loads(os.environ["OPENCODE_CONFIG_CONTENT"])
    provider, _, model = config["model"].partition("/")
    options = config["provider"][provider]["options"]
    return options["baseURL"] + "/chat/completions", options["apiKey"], model


def post(url, key, body):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("POST", address.path, json.dumps(body), {"Authorization": f"Bearer {key}"})
    return connection.getresponse().status


def main():
    name, arguments = Path(sys.argv[0]).name, sys.argv[1:]
    url, key, model = find_server(name, arguments)
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    if name == "codex":
        body = {"model": model, "input": "Hi", "max_output_tokens": 16}
    record = {"arguments": arguments, "environment": dict(os.environ), "pid": os.getpid()}
    record |= {"url": url, "key": key, "model": model, "status": post(url, key, body)}
    record["status_with_another_key"] = post(url, "another", body)

    def carry_on(*_):
        os.write(1, f"after Ctrl-C: {post(url, key, body)}\n".encode())

    if "survive" in arguments:
        signal.signal(signal.SIGINT, carry_on)
    partial = Path(os.environ["RECORD"] + ".partial")
    partial.write_text(json.dumps(record))
    partial.rename(os.environ["RECORD"])
    if "wait" in arguments:
        time.sleep(120)
    if "exit" in arguments:
        sys.exit(int(arguments[-1]))


if __name__ == "__main__":
    main()
