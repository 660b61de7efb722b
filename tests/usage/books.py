"""Fills a ledger and reads it back, all in this process."""

import json
import sqlite3
from contextlib import closing, nullcontext
from datetime import datetime
from decimal import Decimal
from unittest.mock import patch

from click.testing import CliRunner

from provider_bridge.cli import main
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.failures import Failure
from provider_bridge.settings.load import load_settings
from provider_bridge.settings.schema import Settings, Tariff
from provider_bridge.usage import database
from provider_bridge.usage.ledger import Ledger, Result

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
        self.ledger.configure(Settings(tariffs={("dsh-native:p", "m"): tariff(**prices)}))
        return self

    def configure(self, text):
        """Give the ledger and the command that config file."""
        self.state.mkdir(exist_ok=True)
        (self.state / "cordis.config.yml").write_text(text)
        self.ledger.configure(load_settings(None, None))
        return self

    def entry(self, provider="p", model="m", *, vendor=None, purpose=None, app=None, size=100, max_tokens=None):
        return self.ledger.entry(Model(provider, model, model, provider), vendor, purpose, app, size, max_tokens)

    def begin(self, provider="p", model="m", **about):
        entry = self.entry(provider, model, **about)
        self.ledger.begin(entry)
        return entry

    def end(self, entry, outcome="succeeded", usage=None, **more):
        self.ledger.end(entry, Result(outcome, usage=usage, **more))

    def call(self, usage=SOME_TOKENS, *, code=None, outcome=None, at=None, seconds=0, first_token=None, **about):
        """`at` is an ISO time, and `seconds` and `first_token` are how long it took."""
        cost = about.pop("cost", None)
        with (
            patch("time.time_ns", lambda: round(datetime.fromisoformat(at).timestamp() * 10**9))
            if at
            else nullcontext()
        ):
            entry = self.begin(**about)
        entry.clock -= seconds
        outcome = outcome or ("failed" if code else "succeeded")
        self.end(entry, outcome, usage, failure=code and Failure("", code), first_token=first_token, cost=cost)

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
