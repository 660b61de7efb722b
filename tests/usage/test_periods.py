from datetime import date, timedelta

import pytest

# Spelled as POSIX rules, so that no zone database is needed.
NEW_YORK = "EST5EDT,M3.2.0,M11.1.0"
HAVANA = "CST5CDT,M3.2.0/0,M11.1.0/1"  # skips one midnight a year, and repeats another
BACK_ACROSS_MIDNIGHT = "NST3:30NDT,M3.2.0/0:01,M11.1.0/0:01"


def calls_by_day(books, *arguments):
    return {row["day"]: row["calls"] for row in books.rows("--by", "day", *arguments)}


@pytest.mark.parametrize("name", [NEW_YORK, HAVANA])
@pytest.mark.parametrize(("day", "hours"), [(date(2026, 3, 8), 23), (date(2026, 11, 1), 25)])
def test_a_day_is_as_long_as_the_clocks_make_it(books, zone, name, day, hours):
    zone(name)
    books.open()
    for offset in range(-2, 3):
        for hour in range(24):
            books.call(at=f"{day + timedelta(offset)}T{hour:02}:00Z")
    assert [calls_by_day(books)[str(day + timedelta(offset))] for offset in (-1, 0, 1)] == [24, hours, 24]
    assert calls_by_day(books, "--since", day, "--until", day) == {str(day): hours}
    assert books.text("--since", day, "--until", day, "--html", "-").count('class="tip ') == 2 * hours  # two charts


def test_no_call_is_lost_when_the_clocks_go_back_across_midnight(books, zone):
    zone(BACK_ACROSS_MIDNIGHT)
    books.open().call(at="2026-11-01T02:45Z")
    assert books.total()["calls"] == 1


def test_both_dates_are_included_to_the_millisecond(books, zone):
    zone("IST-5:30")
    books.open()
    for at in ("01T23:59:59.999", "02T00:00", "03T23:59:59.999", "04T00:00"):
        books.call(at=f"2026-05-{at}+05:30")
    assert calls_by_day(books, "--since", "2026-05-02", "--until", "2026-05-03") == {"2026-05-02": 1, "2026-05-03": 1}


def test_since_and_until_the_same_number_of_days_share_out_the_ledger(books):
    books.open()
    days = [str(date.today() - timedelta(ago)) for ago in reversed(range(10))]
    for day in days:
        books.call(at=f"{day}T12:00")
    assert list(calls_by_day(books, "--since", "7d")) == days[3:]
    assert list(calls_by_day(books, "--until", "7d")) == days[:3]


@pytest.mark.parametrize("text", ["yesterday", "", "0d", "-1d", "7", "2026-02-30", "9999-12-31", "9" * 30 + "d"])
def test_a_bad_date_is_named(books, text):
    result = books.run("--until", text)
    assert result.exit_code == 2
    assert f"'--until': {text!r} is not a date such as" in result.stderr


def test_a_backward_period_is_refused(books):
    assert "--since is later than --until" in books.run("--since", "2026-02-02", "--until", "2026-02-01").stderr
