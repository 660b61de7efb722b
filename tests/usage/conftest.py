import time

import pytest

from tests.usage.books import Books


@pytest.fixture
def books(tmp_path, monkeypatch):
    """A ledger in a scratch home, and the `usage` command pointed at it."""
    for variable in ("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    for variable in ("LIBRE_CORDIS_SETTINGS", "LIBRE_CORDIS_CONFIG"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    books = Books(tmp_path / "provider-bridge")
    yield books
    books.ledger.close()


@pytest.fixture
def zone():
    """Call it to set the local time zone."""
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name):
            patch.setenv("TZ", name)
            time.tzset()

        yield set_zone
    time.tzset()
