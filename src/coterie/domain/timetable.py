"""When a schedule is due. A slot is a whole number of seconds since the Unix epoch."""

import math
import re
from bisect import bisect_left
from contextlib import suppress
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from msgspec import Struct

from coterie.domain.errors import Invalid
from coterie.domain.names import suggest

MIN_INTERVAL = 60
_MAX_SPAN = 100 * 365 * 86400
_MAX_TEXT = 500
_LONGEST_SHIFT = timedelta(hours=3)  # Of any clock change that repeats local times.
_UNITS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SPELLINGS = {
    spelling: seconds
    for (unit, seconds), short in zip(
        _UNITS.items(), ("wk", "day", "hr", "min", "sec"), strict=True
    )
    for spelling in (unit[0], short, f"{short}s", unit, f"{unit}s")
}
_NAMED = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_DAYS = {"day": "*", "weekday": "1-5", "weekend": "0,6"} | {
    name: str(number)
    for number, day in enumerate(("sun", "mon", "tues", "wednes", "thurs", "fri", "satur"))
    for name in (day[:3], f"{day}day")
}
_CLOCK = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>am|pm)?"
_FORMS = (
    "Write a cron line ('0 9 * * 1-5'), 'every 15m', 'every weekday at 09:00', "
    "'2027-03-01 09:00', 'tomorrow at 09:00' or 'in 2h'."
)


class _Slots(Struct, frozen=True, tag_field="kind", tag=str.lower):
    def next_slot(self, after: float) -> int | None:
        """The first slot later than `after`, if there is one."""
        raise NotImplementedError

    def latest_due(self, last: float, now: float) -> int | None:
        """The newest slot later than `last` and not later than `now`: all that downtime owes.

        `last` is the slot that last ran, or else when the schedule was made. Bisection keeps
        this quick after years, and in exact agreement with `next_slot`.
        """
        due = self.next_slot(last)
        if due is None or due > now:
            return None
        probe, end = due, math.floor(now)
        while due < end:
            slot = self.next_slot(probe)
            if slot is not None and slot <= end:
                due = slot
            else:
                end = probe
            probe = (due + end) // 2
        return due


class Cron(_Slots, frozen=True):
    """A time of day runs once when clocks repeat it, and right after a gap that skips it.

    A line whose hour starts with `*` follows real time instead, so it runs in both repeated hours.
    """

    expression: str
    zone: str

    def next_slot(self, after: float) -> int | None:
        zone = ZoneInfo(self.zone)
        hourly = self.expression.split()[1].startswith("*")
        moment = datetime.fromtimestamp(math.floor(after), zone)
        # Around a clock change, local order is not real order, so neighbours are compared.
        offsets = {(moment + _LONGEST_SHIFT * side).utcoffset() for side in (-1, 0, 1)}
        margin = _LONGEST_SHIFT if hourly and len(offsets) > 1 else timedelta()
        start = moment.replace(tzinfo=None)
        slots: list[int] = []
        for local in CronSim(self.expression, start - margin):
            slots += [slot for slot in _moments(local, zone)[: 2 if hourly else 1] if slot > after]
            if slots and local >= start + margin:
                break
        return min(slots, default=None)

    def describe(self) -> str:
        return f"{CronSim(self.expression, datetime.min).explain()} ({self.zone})"


class Interval(_Slots, frozen=True):
    """Elapsed time, whatever the clocks do. The first slot is one interval after `start`."""

    seconds: int
    start: int

    def next_slot(self, after: float) -> int:
        passed = max(0, (math.floor(after) - self.start) // self.seconds)
        return self.start + (passed + 1) * self.seconds

    def describe(self) -> str:
        parts, left = [], self.seconds
        for unit, size in _UNITS.items():
            count, left = divmod(left, size)
            if count:
                parts.append(f"{count} {unit}{'s' if count > 1 else ''}")
        return "Every " + (parts[0].removeprefix("1 ") if len(parts) == 1 else " ".join(parts))


class Once(_Slots, frozen=True):
    at: int
    zone: str

    def next_slot(self, after: float) -> int | None:
        return self.at if self.at > after else None

    def describe(self) -> str:
        local = datetime.fromtimestamp(self.at, ZoneInfo(self.zone))
        return f"Once, on {local:%Y-%m-%d at %H:%M} ({self.zone})"


Timetable = Cron | Interval | Once


def parse(text: str, zone: str, now: float) -> Timetable:
    """Read what a person or a model wrote. `zone` is an IANA name."""
    if len(text) > _MAX_TEXT:
        raise Invalid(f"A schedule's time has at most {_MAX_TEXT} characters. {_FORMS}")
    try:
        today = datetime.fromtimestamp(now, ZoneInfo(zone))
    except KeyError, ValueError, OSError:
        zones, city = sorted(available_timezones()), f"/{zone.replace(' ', '_')}".casefold()
        hint = suggest(zone, [name for name in zones if name.casefold().endswith(city)] or zones)
        raise Invalid(f"'{zone}' is not a time zone. {hint}") from None
    words = " ".join(text.lower().split()).strip("'\"`.")
    timetable = _read(words, zone, today)
    if timetable.next_slot(now) is None:
        if isinstance(timetable, Once):
            raise Invalid(f"'{words}' has passed: it is {today:%Y-%m-%d %H:%M} in {zone}.")
        raise Invalid(f"'{words}' never comes. Check its day and month.")
    return timetable


def _read(words: str, zone: str, today: datetime) -> Timetable:
    now = math.floor(today.timestamp())
    if named := _NAMED.get(words.removeprefix("@")):
        return Cron(named, zone)
    if match := re.fullmatch(rf"(?:daily|every (?P<days>[a-z, ]+?)) at {_CLOCK}", words):
        days = re.findall(r"\b(?!and\b)[a-z]+", match["days"] or "day")
        numbers = [_DAYS.get(day.removesuffix("s"), "?") for day in days]
        at = _clock(match)
        if numbers and "?" not in numbers:
            return Cron(f"{at.minute} {at.hour} * * {','.join(numbers)}", zone)
    elif words.startswith("every "):
        seconds = _duration(words.removeprefix("every "))
        if seconds < MIN_INTERVAL:
            raise Invalid(f"'{words}' is too often. The shortest interval is 1 minute.")
        return Interval(seconds, now)
    elif words.startswith("in "):
        return Once(now + _duration(words.removeprefix("in ")), zone)
    elif match := re.fullmatch(rf"(?P<day>today|tomorrow) (?:at )?{_CLOCK}", words):
        date = today.date() + timedelta(days=match["day"] == "tomorrow")
        return _once(datetime.combine(date, _clock(match)), zone)
    elif match := re.fullmatch(r"(?:at |on )?(\d{4}-\d\d-\d\d)(?:t| at | |$)(.*)", words):
        return _once(_moment(*match.groups()), zone)
    elif re.match(r"[\d*]", words) and len(words.split()) >= 5:
        return _cron(words, zone)
    raise Invalid(f"Cannot read '{words}' as a time. {_FORMS}")


def _cron(words: str, zone: str) -> Cron:
    fields = "A cron line has five fields: minute, hour, day of month, month and day of week."
    if len(words.split()) != 5:
        raise Invalid(f"'{words}' has too many fields. {fields}")
    cron = Cron(words.upper().replace("?", "*"), zone)
    try:
        cron.describe()
    except (CronSimError, TypeError, AssertionError) as error:
        fault = error if isinstance(error, CronSimError) else "Bad step"
        raise Invalid(f"'{words}': {fault}. {fields}") from None
    minute, hour = words.split()[:2]
    for field, cycle in ((minute, 60), (hour, 24)):
        if any(int(step) > cycle for step in re.findall(r"/(\d+)", field)):
            raise Invalid(
                f"Cron starts counting again at {cycle}, so '{field}' would run too often. "
                "Write an interval, such as 'every 90m'."
            )
    return cron


def _duration(words: str) -> int:
    term = r"(?:(\d+(?:\.\d+)?) ?|an? |^)([a-z]+)"
    terms = re.findall(term, words)
    rest = re.sub(term, "", words).replace("and", "").strip(" ,")
    if rest or not terms or any(unit not in _SPELLINGS for _, unit in terms):
        raise Invalid(f"Cannot read '{words}' in weeks, days, hours, minutes or seconds. {_FORMS}")
    seconds = sum(float(count or 1) * _SPELLINGS[unit] for count, unit in terms)
    if seconds > _MAX_SPAN:
        raise Invalid(f"'{words}' is too long. The limit is 100 years.")
    return round(seconds)


def _clock(match: re.Match[str]) -> time:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    if not match["half"] and not match["minute"] and 0 < hour <= 12:
        raise Invalid(f"'{hour}' could be morning or evening. Write {hour}am or {hour}pm.")
    if minute > 59 or hour not in (range(1, 13) if match["half"] else range(24)):
        raise Invalid(f"'{match[0]}' has no such time of day. Write one like 09:00 or 9pm.")
    return time(hour % 12 + 12 * (match["half"] == "pm") if match["half"] else hour, minute)


def _moment(date: str, clock: str) -> datetime:
    if match := re.fullmatch(_CLOCK, clock):
        clock = _clock(match).isoformat()
    with suppress(ValueError):
        if clock and 1970 < int(date[:4]) < 9999:
            return datetime.fromisoformat(f"{date}T{clock.upper().replace(' UTC', 'Z')}")
    given = f"{date} {clock}".strip()
    raise Invalid(f"'{given}' is not a date with a time. Write one like '2027-03-01 09:00'.")


def _once(moment: datetime, zone: str) -> Once:
    at = int(moment.timestamp()) if moment.tzinfo else _moments(moment, ZoneInfo(zone))[0]
    return Once(at, zone)


def _moments(local: datetime, zone: ZoneInfo) -> list[int]:
    """Each time that clocks show `local`, or else the moment at which they jump over it."""
    first, second = (int(local.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if first <= second:
        return sorted({first, second})

    def is_past(moment: int) -> bool:
        return datetime.fromtimestamp(moment, zone).replace(tzinfo=None) > local

    return [second + bisect_left(range(second, first), True, key=is_past)]
