"""Times `provider-bridge usage` over a million calls: python -m benchmarks.usage_report"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import click

from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.schema import DOLLARS, Tariff
from provider_bridge.usage import periods
from provider_bridge.usage.writer import PriceSource, Row, Series, Writer

TARGET_SECONDS = 2.0
REPEATS = 3
FORMS = [
    *([*output, "--by", by] for output in ([], ["--json"], ["--csv"], ["--html", "page.html"])
      for by in ("model", "app", "day", "month")),
    ["--reprice"],
    ["--since", "30d"],
    ["--last", "20"],
]  # fmt: skip


class Model(NamedTuple):
    """An invented model."""

    provider: str
    name: str
    popularity: int
    tokens_per_second: int
    prices: str  # input, output and cached input


MODELS = [
    Model("northwind", "atlas-large", 14, 55, "3 15 0.3"),
    Model("northwind", "atlas-mini", 26, 140, "0.4 1.6 0.1"),
    Model("northwind", "atlas-reasoner", 5, 40, "5 25 0.5"),
    Model("harbor", "coder-v3", 24, 85, "0.9 3.5 0.09"),
    Model("harbor", "chat-v3", 15, 70, "0.6 2.2 0.06"),
    Model("gateway", "acme/heron-70b-instruct", 7, 110, "0.8 0.8"),
    Model("gateway", "acme/wren-8b-preview", 3, 210, ""),
    Model("local", "pocket-3b", 6, 32, "0 0"),
]
APPS = {  # the three that use each provider, the busiest first
    "northwind": ["claude", "libre-webui", "summarise"],
    "harbor": ["codex", "dsh", "aider"],
    "gateway": ["libre-webui", "summarise", "curl"],
    "local": ["summarise", "libre-webui", "curl"],
}
BUDGETS = """budgets:
  - {app: codex, per: day, cost: 1}
  - {provider: northwind, per: week, cost: 20}
  - {per: month, tokens: 200000000}"""
FAILURES = ["RATE_LIMIT"] * 6 + ["SERVER"] * 3 + ["TIMEOUT", "TRANSPORT", "CONTEXT_WINDOW_EXCEEDED"]


def sample_rows(calls: int, days: int) -> Iterator[Row]:
    """Growing use with quiet weekends, an outage now and then, and a price cut half way."""
    rng = random.Random(1)
    dates = [date.today() - offset * periods.DAY for offset in reversed(range(days))]
    weights = [
        (1 + n / days) * rng.uniform(0.7, 1.3) * (1 if day.weekday() < 5 else 0.4) for n, day in enumerate(dates)
    ]
    midnights = [periods.midnight(day) for day in dates]
    day_numbers = sorted(rng.choices(range(days), weights, k=calls))
    models = rng.choices(MODELS, [model.popularity for model in MODELS], k=calls)
    tariffs = {(model, cut): _tariff(model, cut) for model in MODELS for cut in (False, True)}
    providers = {model: usage_id(model.provider) for model in MODELS}
    for serial, (day, model) in enumerate(zip(day_numbers, models, strict=True)):
        purpose = "session-title" if serial % 12 == 0 else "compaction" if serial % 50 == 1 else None
        [app] = rng.choices(APPS[model.provider], [6, 3, 1])
        source: PriceSource | None = "list" if model.provider == "harbor" else "tariff" if model.prices else None
        series = Series(providers[model], model.name, purpose, app, tariffs[model, day > days / 2], DOLLARS, source)
        started_ms = midnights[day] + int(rng.triangular(0, 23, 14) * periods.HOUR_MS)
        yield Row(series, started_ms, serial, (*_result(rng, model, outage=day % 23 == 19), None, None, None))


def _tariff(model: Model, cut: bool) -> Tariff:
    prices = [Decimal(price) * (Decimal("0.9") if cut else 1) for price in model.prices.split()]
    return Tariff.of(prices)


def _result(rng: random.Random, model: Model, outage: bool) -> tuple[int | str | None, ...]:
    luck = rng.random()
    first_token_ms = int(rng.lognormvariate(7.3 if outage else 6.2, 0.5))
    if luck < (0.09 if outage else 0.012):
        return "failed", rng.choice(FAILURES), first_token_ms, *[None] * 7
    if luck > 0.98:
        return "cancelled", None, first_token_ms * 3, first_token_ms, *[None] * 6
    prompt, output = int(rng.lognormvariate(8.4, 0.9)), int(rng.lognormvariate(5.7, 0.9))
    cached = int(prompt * rng.uniform(0.3, 0.95)) if len(model.prices.split()) == 3 else None
    reasoning = output // 2 if "reasoner" in model.name else None
    duration_ms = first_token_ms + output * 1000 // model.tokens_per_second
    counts = (prompt - (cached or 0), output, cached, None, reasoning, prompt + output)
    return "succeeded", None, duration_ms, first_token_ms, *counts


def build(home: Path, calls: int, days: int) -> None:
    with closing(Writer(home / "provider-bridge")) as writer:
        writer.write(lambda db: sample_rows(calls, days), timeout=0)
    price = '{"*": {input: 1, output: 2, cacheRead: 0.1}}'
    tariffs = [f"  {provider}: {price}" for provider in APPS if provider != "harbor"]
    (home / "provider-bridge" / "cordis.config.yml").write_text(
        "\n".join(["currency: USD", BUDGETS, "tariffs:", *tariffs])
    )


def usage(home: Path, arguments: list[str]) -> float:
    """Run the real command, and say how many seconds it took."""
    env = {"HOME": str(home), "XDG_STATE_HOME": str(home), "XDG_CONFIG_HOME": str(home)}
    command = [sys.executable, "-m", "provider_bridge", "usage", *arguments]
    start = time.perf_counter()
    subprocess.run(command, env=env, cwd=home, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


@click.command()
@click.option("--calls", default=1_000_000, show_default=True)
@click.option("--days", default=365, show_default=True)
@click.option("--sample-page", type=click.Path(path_type=Path), help="Write the dashboard here, and time nothing.")
def main(calls: int, days: int, sample_page: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        build(home, calls, days)
        if sample_page:
            usage(home, ["--html", "page.html"])
            page = (home / "page.html").read_text("utf-8")
            sample_page.write_text(page.replace("</h1>", " <mark>Sample data</mark></h1>"), "utf-8")
            return
        click.echo(f"usage over {calls:,} calls in {days} days, median of {REPEATS} runs")
        slowest = 0.0
        for arguments in FORMS:
            seconds = statistics.median(usage(home, arguments) for _ in range(REPEATS))
            click.echo(f"  {' '.join(arguments):32}{seconds:6.2f} s")
            slowest = max(slowest, seconds)
    if slowest >= TARGET_SECONDS:
        raise click.ClickException(f"The slowest form took {slowest:.2f} s; the target is under {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
