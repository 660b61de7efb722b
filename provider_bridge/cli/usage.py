"""`usage`: what each model or app cost, how fast it was and how often it failed."""

import math
from typing import TYPE_CHECKING

import click

from provider_bridge.cli import notices, options
from provider_bridge.errors import SettingsError, os_error_as

if TYPE_CHECKING:
    from provider_bridge.settings.schema import Settings
    from provider_bridge.usage.report import Grouping

RECENT_DAYS = 31


def _boundary(context: click.Context, option: click.Parameter, text: str | None) -> float:
    from datetime import date

    from provider_bridge.usage import periods

    if text is None:
        return math.inf if option.name == "until" else -math.inf
    try:
        return periods.boundary(text, date.today(), closing=option.name == "until")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _settings(config: str | None, socket: str | None, reprice: bool) -> "Settings":
    from provider_bridge.settings.load import config_path, load_settings
    from provider_bridge.settings.schema import Settings

    notices.warn_if_service_reads_another(config)
    try:
        settings = load_settings(config, socket)
    except SettingsError as error:
        if reprice or config:
            raise
        notices.warn(f"Budgets are not shown, because the settings cannot be read: {error}")
        return Settings()
    if reprice and not settings.tariffs:
        notices.warn(f"--reprice found no tariffs in {config_path(config)}.")
    return settings


@click.command()
@click.option(
    "--since",
    metavar="WHEN",
    callback=_boundary,
    help="The first day (2026-01-31), the last N days (7d), today, week or month.",
)
@click.option("--until", metavar="WHEN", callback=_boundary, help="The last day, or all before such a period.")
@click.option(
    "--by",
    type=click.Choice(["model", "provider", "app", "purpose", "day", "month"]),
    help="What a row stands for. Default: model.",
)
@click.option("--app", help="Only this app's calls.")
@click.option("--provider", help="Only this provider's calls.")
@click.option("-m", "--model", help="Only this model's calls. It may be PROVIDER/MODEL, and may hold *.")
@click.option("--last", metavar="N", type=click.IntRange(1, 10**9), help="List the last N calls, one a row.")
@click.option("--reprice", is_flag=True, help="Use today's tariffs, not the prices in force when each call ran.")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option(
    "--html", metavar="FILE", type=click.Path(allow_dash=True, readable=False), help="Write a page of charts."
)
@options.common
def usage(
    since: float,
    until: float,
    by: "Grouping | None",
    app: str | None,
    provider: str | None,
    model: str | None,
    last: int | None,
    reprice: bool,
    as_json: bool,
    as_csv: bool,
    html: str | None,
    config: str | None,
    socket: str | None,
) -> None:
    """Show calls, tokens, speed, cost and budgets.

    Covers every daemon of this user, running or not. Days are in local time.
    """
    import shutil

    from provider_bridge.settings.paths import state_dir
    from provider_bridge.settings.schema import Selector
    from provider_bridge.settings.tariffs import plain_provider
    from provider_bridge.usage import advice, dashboard, exports, reader, terminal
    from provider_bridge.usage.periods import Period
    from provider_bridge.usage.report import Report

    if as_json + as_csv + (html is not None) > 1:
        raise click.UsageError("Choose one of --json, --csv and --html.")
    if last and (by or html is not None):
        raise click.UsageError("--last lists single calls, so it does not go with --by or --html.")
    if since >= until:
        raise click.UsageError("--since is later than --until, which leaves no day to show.")
    settings = _settings(config, socket, reprice)
    selector = Selector(app, provider and plain_provider(provider), model)
    width = shutil.get_terminal_size().columns
    with reader.snapshot(state_dir(), settings) as ledger:
        series = ledger.series(selector, reprice)
        if last:
            calls = ledger.latest(series, Period(since, until), last)
        else:
            slots, cells = ledger.cells(series, Period(since, until))
            known = [(one.provider, one.model) for one in ledger.series(Selector()).values()]
            report = Report.of(slots, cells, by or "model", settings.tariff_currency)
            report.repriced, report.selector, report.budgets = reprice, selector, ledger.budgets()
            report.problems = list(
                advice.tariff_problems(settings, known, "model that is configured or has been called", cells)
            )
    if last:
        write = exports.calls_as_json if as_json else exports.calls_as_csv if as_csv else terminal.calls_as_text
        click.echo(write(calls), nl=False)
    elif html is not None:
        page = dashboard.as_html(report)
        with os_error_as(f"Cannot write {html}"), click.open_file(html, "w", "utf-8") as file:
            file.write(page)
    elif as_json or as_csv:
        click.echo(exports.as_json(report) if as_json else exports.as_csv(report), nl=False)
    else:
        click.echo(terminal.as_text(report, width, RECENT_DAYS if math.isinf(since) else None), nl=False)
