"""Switches on what the config asks for, and loads nothing else."""

import contextlib
import logging
from collections.abc import AsyncIterator

from coterie.actions.core import Core
from coterie.app.listening import listen_on, serving, url_of
from coterie.domain.errors import Invalid
from coterie.domain.settings import Settings
from coterie.domain.spans import Export
from coterie.system.lazy import preload


@contextlib.asynccontextmanager
async def exporting(settings: Settings) -> AsyncIterator[Export | None]:
    if (endpoint := settings.config.telemetry.otlp_endpoint) is None:
        yield None
        return
    try:
        otlp = await preload("coterie.app.telemetry.otlp")
    except ImportError:
        raise Invalid(
            "telemetry.otlp_endpoint needs OpenTelemetry. "
            "Install Coterie with its `otel` extra, or remove the setting."
        ) from None
    collector = otlp.Collector(endpoint, settings)
    try:
        yield collector.export
    finally:
        await collector.close()


@contextlib.asynccontextmanager
async def serving_metrics(core: Core, listen: str | None = None) -> AsyncIterator[None]:
    if (listen := listen or core.config.telemetry.metrics_listen) is None:
        yield
        return
    with listen_on(listen, "telemetry.metrics_listen") as listener:
        metrics = await preload("coterie.web.api.metrics")
        async with serving(metrics.metrics_app(core), listener):
            logging.getLogger(__name__).info("Metrics are at %s/metrics", url_of(listener))
            yield
