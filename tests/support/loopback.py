"""What the tests' stand-ins for download sites share: an HTTP server on a free loopback port."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site:
    """Serves inside a `with` block. Its handler finds it at `self.server.site`."""

    def __init__(self, handler):
        self.release = threading.Event()  # ends the downloads that were told to stall
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.site = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", headers=None, limit=None):
        with suppress(ConnectionError):  # tests stop clients in mid-download
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body[:limit])

    def log_message(self, *_):
        pass
