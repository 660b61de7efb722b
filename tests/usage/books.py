"""Fills a ledger and reads it back, all in this process."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal

from click.testing import CliRunner

from provider_bridge.cli import main
from provider_bridge.protocol.chunks import Usage
from provider_bridge.settings.schema import Tariff
from provider_bridge.usage import database
from provider_bridge.usage.ledger import Ledger

SOME_TOKENS = Usage(10, 5)


def tariff(**prices):
    return Tariff(**{name: Decimal(price) for name, price in prices.items()})


def pick(row, *names):
    return tuple(row[name] for name in names)


def sql(path, script):
    """The rows of the last statement."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in script.split(";")][-1]


class Books:
    def __init__(self, state):
        self.state = state
        self.path = state / database.FILE_NAME
        self.ledger = Ledger(state)

    def open(self, **prices):
        """Turn the ledger on, with these prices for the model p/m."""
        self.ledger.configure(True, {("dsh-native:p", "m"): tariff(**prices)})
        return self

    def call(self, usage=SOME_TOKENS, *, provider="p", model="m", purpose=None, code=None, outcome=None, **when):
        """`at` is an ISO time, and `seconds` and `first_token` are how long it took."""
        entry = self.ledger.begin(provider, model, purpose)
        if "at" in when:
            sql(self.path, f"DELETE FROM calls WHERE serial = {entry.serial}")
            entry.started_ms = round(datetime.fromisoformat(when["at"]).timestamp() * 1000)
        entry.clock -= when.get("seconds", 0)
        self.ledger.end(entry, outcome or ("failed" if code else "succeeded"), code, when.get("first_token"), usage)

    def run(self, *arguments, **options):
        return CliRunner().invoke(main, ["usage", *map(str, arguments)], catch_exceptions=False, **options)

    def text(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    def rows(self, *arguments):
        return json.loads(self.text("--json", *arguments))["rows"]

    def total(self, *arguments):
        return json.loads(self.text("--json", *arguments))["total"]
