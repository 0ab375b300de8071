"""Sends spans to a collector. Only this module needs the `otel` extra."""

import asyncio
import logging
import threading
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    set_span_in_context,
)
from opentelemetry.util.re import parse_env_headers

from coterie.domain.errors import Invalid
from coterie.domain.settings import Settings
from coterie.domain.spans import Span, span_id, trace_id

_PATH = "/v1/traces"
_MAX_HELD_SPANS = 16_384
_BATCH_MILLISECONDS = 1000
_FLUSH_SECONDS = 3


class _Ids(RandomIdGenerator):
    """The SDK's one way to choose ids: it asks here as each span starts."""

    span: Span

    def generate_trace_id(self) -> int:
        return int(trace_id(self.span.request), 16)

    def generate_span_id(self) -> int:
        return int(span_id(self.span.key), 16) if self.span.key else super().generate_span_id()

    def is_trace_id_random(self) -> bool:
        return False


class Collector:
    """Its provider is not the global one, or libraries would add spans that hold prompts."""

    def __init__(self, endpoint: str, settings: Settings) -> None:
        self._ids = _Ids()
        service = Resource.create(
            {"service.name": "coterie", "service.version": version("coterie")}
        )
        self._provider = TracerProvider(
            # By trace id, so that every process keeps the same requests.
            sampler=TraceIdRatioBased(settings.config.telemetry.trace_ratio),
            resource=service.merge(OTELResourceDetector().detect()),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        exporter = OTLPSpanExporter(
            endpoint.rstrip("/").removesuffix(_PATH) + _PATH, headers=_headers(settings)
        )
        self._provider.add_span_processor(
            BatchSpanProcessor(exporter, _MAX_HELD_SPANS, _BATCH_MILLISECONDS)
        )
        self._tracer = self._provider.get_tracer("coterie")

    def export(self, span: Span) -> None:
        self._ids.span = span
        context = Context()
        if span.parent:
            ids = int(trace_id(span.request), 16), int(span_id(span.parent), 16)
            context = set_span_in_context(NonRecordingSpan(SpanContext(*ids, False)), context)
        kind = SpanKind.CLIENT if span.remote else SpanKind.INTERNAL
        made = self._tracer.start_span(
            span.name, context, kind, span.attributes, start_time=int(span.start * 1e9)
        )
        if span.error:
            made.set_attribute("error.type", span.error)
            made.set_status(StatusCode.ERROR)
        made.end(int(span.end * 1e9))

    async def close(self) -> None:
        """A collector that is down must not hold up a restart."""
        flushing = threading.Thread(target=self._provider.shutdown, daemon=True)
        flushing.start()
        await asyncio.to_thread(flushing.join, _FLUSH_SECONDS)
        if flushing.is_alive():
            logging.getLogger(__name__).warning("The collector did not take the last spans.")


def _headers(settings: Settings) -> dict[str, str]:
    if (name := settings.config.telemetry.otlp_headers_env) is None:
        return {}
    if headers := parse_env_headers(settings.secrets.get(name) or "", liberal=True):
        return dict(headers)
    raise Invalid(f"Set {name} (telemetry.otlp_headers_env) to headers, as name=value,name=value.")
