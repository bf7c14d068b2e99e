"""An OTLP receiver on loopback, over HTTP and gRPC, built on OpenTelemetry's own messages."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service_grpc
from opentelemetry.proto.trace.v1 import trace_pb2

from support.server import wait_until


def _plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(each) for each in value.array_value.values]
    return getattr(value, kind)


def _attributes(pairs):
    return {pair.key: _plain(pair.value) for pair in pairs}


@dataclass
class Span:
    """A span as it was received."""

    message: trace_pb2.Span
    resource: dict

    def __post_init__(self):
        self.name = self.message.name
        self.attributes = _attributes(self.message.attributes)
        self.start_ns = self.message.start_time_unix_nano
        self.end_ns = self.message.end_time_unix_nano
        self.duration_s = (self.end_ns - self.start_ns) / 1e9
        self.has_failed = self.message.status.code == trace_pb2.Status.STATUS_CODE_ERROR


class Receiver(service_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []
        self.headers = []
        """Those of each export."""
        self.data = b""
        """All that was received, for tests that look for leaks."""
        self.may_answer = threading.Event()
        """While this is clear, exports hang."""
        self.may_answer.set()

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if self.path != "/v1/traces":
                    self.send_error(404)
                    return
                receiver._take(service.ExportTraceServiceRequest.FromString(body), self.headers)
                self.send_response(200)
                self.send_header("content-type", "application/x-protobuf")
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=(0.01,)).start()
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._pool = ThreadPoolExecutor(2)
        self._grpc = grpc.server(self._pool)
        service_grpc.add_TraceServiceServicer_to_server(self, self._grpc)
        self.grpc_url = f"http://127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}"
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(1).wait()
        self._pool.shutdown()

    def Export(self, request, context):
        self._take(request, context.invocation_metadata())
        return service.ExportTraceServiceResponse()

    def _take(self, request, headers):
        self.headers.append({name.lower(): value for name, value in dict(headers).items()})
        self.may_answer.wait()
        self.data += request.SerializeToString()
        self.spans += [
            Span(span, _attributes(group.resource.attributes))
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    @property
    def requests(self):
        """The spans of whole requests, without their children."""
        return [span for span in self.spans if "gen_ai.operation.name" in span.attributes]

    def children(self, parent):
        """They are sent before their parent, in the order of the phases."""
        return [s for s in self.spans if s.message.parent_span_id == parent.message.span_id]

    def wait_for(self, trace_id):
        """The request's span in this trace, once it has arrived."""

        def find():
            return [span for span in self.requests if span.message.trace_id.hex() == trace_id]

        return wait_until(find, 30)[0]
