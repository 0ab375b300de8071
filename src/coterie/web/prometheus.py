"""The metrics in Prometheus's text format. Loaded by the first scrape."""

import asyncio
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from starlette.responses import Response

from coterie.actions.core import Core
from coterie.domain.errors import Unavailable
from coterie.domain.tally import BOUNDS, Measure
from coterie.queries.channels import health
from coterie.queries.load import load

_BUCKETS = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
_DATABASE_SECONDS = 5  # Half of a scraper's usual patience.


@dataclass(frozen=True)
class _Scrape:
    core: Core
    shared: list[Metric]

    def collect(self) -> Iterator[Metric]:
        core, workers = self.core, self.core.config.workers
        yield from self.shared
        yield _gauge("max_queued", "workers.max_queued.", workers.max_queued)
        yield _gauge("concurrency", "workers.concurrency.", workers.concurrency)
        yield _gauge("config_ok", "The files on disk are in force.", not core.settings.problem)
        yield _gauge("disk_free_bytes", "Under the home.", shutil.disk_usage(core.home.root).free)
        yield from map(_family, core.tally.measures())
        yield from ProcessCollector(registry=None).collect()


async def scrape(core: Core) -> Response:
    """It answers while the database is down, which is when it is needed most."""
    try:
        async with asyncio.timeout(_DATABASE_SECONDS):
            shared = await _shared(core)
    except Unavailable, TimeoutError:
        shared = []
    shared.append(_gauge("database_up", "The database can be read.", bool(shared)))
    text = await asyncio.to_thread(generate_latest, _Scrape(core, shared))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _shared(core: Core) -> list[Metric]:
    now, channels = await core.db.scan(lambda db: (load(db), health(db, core.config)))
    undelivered = dict.fromkeys(core.config.channels, 0) | now.undelivered
    connected = {channel.name: channel.state == "connected" for channel in channels}
    return [
        _gauge("tasks_queued", "Tasks that are ready to run.", now.queued),
        _gauge("tasks_running", "Tasks that hold a slot.", now.running),
        _gauges("tasks_waiting", "Tasks that wait, and hold no slot.", "reason", now.waiting),
        _gauges("deliveries_pending", "Messages not yet sent.", "connector", undelivered),
        _gauges("connector_up", "The connector is connected.", "connector", connected),
    ]


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"coterie_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"coterie_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _family(measure: Measure) -> Metric:
    name = f"coterie_{measure.name}"
    every = measure.series.copy().items()  # The event loop goes on adding.
    if name.endswith("_seconds"):
        histogram = HistogramMetricFamily(name, measure.meaning, labels=measure.labels)
        for labels, series in every:
            histogram.add_metric(labels, _cumulative(series.buckets), series.total)
        return histogram
    counter = CounterMetricFamily(name, measure.meaning, labels=measure.labels)
    for labels, series in every:
        counter.add_metric(labels, series.total)
    return counter


def _cumulative(counts: Iterable[int]) -> list[tuple[str, float]]:
    return list(zip(_BUCKETS, accumulate(counts), strict=True))
