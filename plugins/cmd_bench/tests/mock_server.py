"""An OpenAI-compatible server whose timings, counts and faults are known. A word is a token."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TEMPLATE_TOKENS = 10
VALUES = {"string": "x", "integer": 2, "boolean": True}
DEFAULTS = {
    "token_s": 0.0005,
    "prompt_token_s": 0,
    "chunk_tokens": 1,
    "answer_tokens": 10_000,
    "context": 10_000,
    "field": "content",
    "copies": False,
    "form": {},  # fields to give in place of valid ones; None ignores the schema
    "indent": None,
    "vector": [0.6, 0.8],
    "stalls": False,  # whether a prompt holds up the other streams
    "key": None,
    "models": ["first", "second"],
    "fault": None,
    "healthy_requests": 3,  # as many as come before the first workload
    "loading_s": 0,
    "journal": None,
    "child_bytes": 0,
}


class Mock(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port=0, **settings):
        super().__init__(("127.0.0.1", port), Handler)
        self.__dict__.update(DEFAULTS | settings)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ready_at = time.monotonic() + self.loading_s
        self.requests = []
        self.busy = threading.Lock() if self.stalls else nullcontext()

    def note(self, event):
        if self.journal:
            with Path(self.journal).open("a") as file:
                print(json.dumps({"pid": os.getpid(), **event}), file=file)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if not self.refuses():
            self.answer(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        mock = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.refuses():
            return
        mock.requests.append(body | {"at": time.monotonic(), "key": self.headers["Authorization"]})
        mock.note(body)
        fault = mock.fault if len(mock.requests) > mock.healthy_requests else None
        if fault == "death":
            print("out of memory", flush=True)
            os._exit(3)
        if fault == "status":
            self.answer(500, {"error": {"message": "it\x1b broke"}})
            return
        if self.path.endswith("/embeddings"):
            texts = body["input"]
            data = [{"embedding": mock.vector if fault else [1.0, 0.0]} for _ in texts]
            usage = {"prompt_tokens": sum(len(text.split()) + 2 for text in texts)}
            self.answer(200, {"data": data[: -1 if fault == "cut" else None], "usage": usage})
            return
        self.send_response(200)
        self.end_headers()
        with suppress(ConnectionError):
            self.stream(body, fault)

    def stream(self, body, fault):
        mock = self.server
        text = " ".join(message["content"] for message in body["messages"])
        prompt = text.split()[: mock.context]
        self.delta({"role": "assistant", "content": ""})
        with mock.busy:
            time.sleep(len(prompt) * mock.prompt_token_s)
        count = min(body["max_tokens"], mock.answer_tokens)
        words = (prompt if mock.copies else ["word"] * count)[:count]
        if "response_format" in body and mock.form is not None:
            fields = body["response_format"]["json_schema"]["schema"]["properties"]
            form = {k: v.get("enum", [VALUES[v["type"]]])[0] for k, v in fields.items()}
            words = json.dumps(form | mock.form, indent=mock.indent).split(" ")
        began = time.monotonic()
        for start in range(0, len(words), mock.chunk_tokens):
            chunk = words[start : start + mock.chunk_tokens]
            time.sleep(max(began + (start + len(chunk)) * mock.token_s - time.monotonic(), 0))
            with mock.busy:
                self.delta({mock.field: " " + " ".join(chunk)})
        if fault == "hang":
            self.rfile.read()
        if fault in ("error", "garbage"):
            self.event({"error": {"message": "no room"}} if fault == "error" else [1])
        if fault != "cut":
            self.delta({}, finish_reason="length")
        if fault not in ("cut", "no usage"):
            usage = {"prompt_tokens": len(prompt) + TEMPLATE_TOKENS}
            self.event({"choices": [], "usage": usage | {"completion_tokens": len(words)}})
            self.wfile.write(b"data: [DONE]\r\n\r\n")

    def refuses(self):
        mock, given = self.server, self.headers["Authorization"]
        if not self.path.startswith("/v1/"):
            self.answer(404, {"error": "no such route"})
        elif time.monotonic() < mock.ready_at:
            self.answer(503, {"error": "loading"})
        elif mock.key and given != f"Bearer {mock.key}":
            self.answer(401, {"error": f"wrong key: {given}"})
        else:
            return False
        return True

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def delta(self, delta, finish_reason=None):
        self.event({"choices": [{"delta": delta, "finish_reason": finish_reason}]})

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\r\n\r\n".encode())


def main():
    mock = Mock(int(sys.argv[1]), **json.loads(sys.argv[2]))
    if mock.child_bytes:  # a child that peaks early, and does not end with its parent
        code = f"import time; b'x' * {mock.child_bytes}; print(flush=True); time.sleep(100)"
        child = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
        child.stdout.readline()
        mock.note({"pid": child.pid})

    def leave(*_):
        mock.note({"terminated": True})
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    mock.serve_forever()


if __name__ == "__main__":
    main()
