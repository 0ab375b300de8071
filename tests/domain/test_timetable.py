from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.errors import Invalid
from coterie.domain.timetable import Cron, Interval, Timetable, parse

NEW_YORK = "America/New_York"
seeded = settings(derandomize=True, deadline=None, max_examples=150)
CHANGES = [
    (NEW_YORK, "2027-03-14T07:00Z"),
    (NEW_YORK, "2027-11-07T06:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("Antarctica/Troll", "2027-10-31T01:00Z"),
]


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


NOW = at("2027-01-02T12:00-05:00")


def slots(timetable, start, end):
    found = []
    while (start := timetable.next_slot(start)) is not None and start <= end:
        found.append(start)
    return found


@pytest.mark.parametrize(
    ("text", "first", "described"),
    [
        ("0 9 * * 1-5", "01-04T09:00", "At 09:00 on Monday through Friday"),
        ("Every weekday at 9am", "01-04T09:00", "At 09:00 on Monday through Friday"),
        ("every tuesday and fri at 17:30", "01-05T17:30", "Tuesday and Friday"),
        ("@daily", "01-03T00:00", "At 00:00"),
        (" every  15m\r\n", "01-02T12:15", "Every 15 minutes"),
        ("every hour", "01-02T13:00", "Every hour"),
        ("every 1h30m", "01-02T13:30", "Every 1 hour 30 minutes"),
        ("in 2 hours and 5 mins", "01-02T14:05", "Once, on 2027-01-02 at 14:05"),
        ("in an hour", "01-02T13:00", "13:00"),
        ("2027-03-01 09:00", "03-01T09:00", NEW_YORK),
        ("2027-03-01T14:00:00Z", "03-01T09:00", "09:00"),
        ("2027-03-14 02:30", "03-14T02:00", "03:00"),
        ("tomorrow at 12am", "01-03T00:00", "00:00"),
    ],
)
def test_what_people_write(text, first, described):
    timetable = parse(text, NEW_YORK, NOW)
    assert timetable.next_slot(NOW) == at(f"2027-{first}-05:00")
    assert described in timetable.describe()
    assert msgspec.json.decode(msgspec.json.encode(timetable), type=Timetable) == timetable


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("every 30s", "shortest interval is 1 minute"),
        ("every 2 months", "in weeks, days"),
        ("in -2h", "Cannot read"),
        ("* * * * * *", "five fields"),
        ("0 25 * * *", "Bad hour"),
        ("*/90 * * * *", "every 90m"),
        ("0 0 30 2 *", "day-of-month"),
        ("2026-03-01 09:00", "has passed"),
        ("2027-03-01", "date with a time"),
        ("tomorrow at 7", "morning or evening"),
        ("03/04/2027 09:00", "Cannot read"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(Invalid, match=message):
        parse(text, NEW_YORK, NOW)


def test_a_mistyped_zone():
    with pytest.raises(Invalid, match="Asia/Seoul"):
        parse("@daily", "Asia/Soeul", NOW)
    with pytest.raises(Invalid, match="Europe/Paris"):
        parse("@daily", "paris", NOW)


@seeded
@given(
    st.lists(
        st.sampled_from(["*", "*/7", "1-5", "L", "5L", "1#2", "0", "31", "L/2", "1,L"]),
        min_size=5,
        max_size=5,
    ).map(" ".join)
    | st.text()
)
def test_any_text_is_refused_or_has_a_slot(text):
    try:
        timetable = parse(text, NEW_YORK, NOW)
    except Invalid:
        return
    assert timetable.next_slot(NOW) > NOW


@seeded
@given(st.sampled_from(CHANGES), st.sampled_from([0, 1, 2, 3, 23]), st.integers(0, 59))
def test_a_time_of_day_runs_once_a_day_through_clock_changes(change, hour, minute):
    zone, moment = ZoneInfo(change[0]), at(change[1])
    found = slots(Cron(f"{minute} {hour} * * *", change[0]), moment - 200_000, moment + 200_000)
    local = [datetime.fromtimestamp(slot, zone) for slot in found]
    assert [time.date() for time in local] == [
        local[0].date() + timedelta(days=n) for n in range(len(local))
    ]
    for slot, time in zip(found, local, strict=True):
        assert ((time.hour, time.minute) == (hour, minute) and not time.fold) or slot == moment


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_every_quarter_hour_keeps_its_pace(zone, change):
    start, end = at(change) - 30_600, at(change) + 30_600
    assert slots(Cron("*/15 * * * *", zone), start, end) == list(range(start + 900, end + 1, 900))


@seeded
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(["30 * * * *", "*/20 1,2 * * *", "15,45 2 * * *", "0 */2 * * *", None]),
    st.floats(-20_000, 20_000),
    st.floats(-100, 30_000),
)
def test_catching_up_agrees_with_stepping(change, line, offset, downtime):
    origin = at(change[1]) - 50_000
    timetable = Cron(line, change[0]) if line else Interval(420, origin)
    last = at(change[1]) + offset
    due = [slot for slot in slots(timetable, origin, last + downtime) if slot > last]
    assert timetable.latest_due(last, last + downtime) == (due[-1] if due else None)


def test_decades_of_downtime_owe_one_slot():
    later = datetime(2077, 1, 1, tzinfo=UTC).timestamp()
    assert Cron("* * * * *", NEW_YORK).latest_due(NOW, later + 59) == later
    once = parse("in 2h", NEW_YORK, NOW)
    assert once.latest_due(NOW, later) == NOW + 7200
    assert once.latest_due(NOW + 7200, later) is None
