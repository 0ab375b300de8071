"""An OTLP/HTTP collector on loopback. It takes protobuf at /v1/traces, and nothing else."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Received:
    name: str
    trace: str
    id: str
    parent: str
    kind: int
    failed: bool
    start: int
    end: int
    attributes: dict
    resource: dict


def _value(value):
    inner = getattr(value, value.WhichOneof("value"))
    return [_value(item) for item in inner.values] if value.HasField("array_value") else inner


def _attributes(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


class FakeCollector:
    def __init__(self):
        self.spans, self.headers, self.raw = [], [], b""

    def named(self, name):
        return sorted((span for span in self.spans if span.name == name), key=lambda s: s.start)

    def __enter__(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                protobuf = self.headers["Content-Type"] == "application/x-protobuf"
                if valid := protobuf and self.path == "/v1/traces":
                    collector._take(body, self.headers)
                self.send_response(200 if valid else 400)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _take(self, body, headers):
        self.raw += body
        self.headers.append(headers)
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [
                Received(
                    *(s.name, s.trace_id.hex(), s.span_id.hex(), s.parent_span_id.hex(), s.kind),
                    *(s.status.code == 2, s.start_time_unix_nano, s.end_time_unix_nano),
                    *(_attributes(s.attributes), _attributes(group.resource.attributes)),
                )
                for scope in group.scope_spans
                for s in scope.spans
            ]
