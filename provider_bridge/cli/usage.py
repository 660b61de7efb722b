"""`usage`: what each model cost, how fast it was and how often it failed."""

from typing import TYPE_CHECKING

import click

from provider_bridge.cli import notices, options
from provider_bridge.errors import BridgeError

if TYPE_CHECKING:
    from provider_bridge.settings.schema import Tariffs
    from provider_bridge.usage.report import Grouping

RECENT_DAYS = 31


def _boundary(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    from datetime import date

    from provider_bridge.usage import periods

    try:
        return None if text is None else periods.boundary(text, date.today(), closing=option.name == "until")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _tariffs(config: str | None, socket: str | None, reprice: bool) -> "Tariffs":
    from provider_bridge.settings.load import config_path, load_settings

    notices.warn_if_service_reads_another(config)
    tariffs = load_settings(config, socket).tariffs
    if reprice and not tariffs:
        notices.warn(f"--reprice found no tariffs in {config_path(config)}, so every call shows as unpriced.")
    return tariffs


def _write_page(path: str, page: str) -> None:
    try:
        with click.open_file(path, "w", "utf-8") as file:
            file.write(page)
    except OSError as error:
        raise BridgeError(f"Cannot write {path}: {error.strerror}.") from None


@click.command()
@click.option(
    "--since", metavar="WHEN", callback=_boundary, help="The first day (2026-01-31), or the last N days (7d)."
)
@click.option("--until", metavar="WHEN", callback=_boundary, help="The last day, or all before the last N days.")
@click.option(
    "--by", type=click.Choice(["day", "model", "provider", "purpose"]), default="model", help="What a row stands for."
)
@click.option("--reprice", is_flag=True, help="Use today's prices, not those in force when each call ran.")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option(
    "--html", metavar="FILE", type=click.Path(allow_dash=True, readable=False), help="Write a page of charts."
)
@options.common
def usage(
    since: int | None,
    until: int | None,
    by: "Grouping",
    reprice: bool,
    as_json: bool,
    as_csv: bool,
    html: str | None,
    config: str | None,
    socket: str | None,
) -> None:
    """Show calls, tokens, speed and cost.

    Covers every daemon of this user, running or not. Days are in local time.
    """
    from provider_bridge.settings.paths import state_dir
    from provider_bridge.usage import dashboard, exports, reader, terminal
    from provider_bridge.usage.periods import Period
    from provider_bridge.usage.report import Report

    if as_json + as_csv + (html is not None) > 1:
        raise click.UsageError("Choose one of --json, --csv and --html.")
    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since is later than --until, which leaves no day to show.")
    # Only prices come from the settings, so a mistake in the default config file does not hide the ledger.
    tariffs = _tariffs(config, socket, reprice) if reprice or config else None
    slots, cells = reader.read(state_dir(), Period(since, until), tariffs if reprice else None)
    report = Report.of(slots, cells, by, reprice)
    if html is not None:
        _write_page(html, dashboard.as_html(report))
    elif as_json or as_csv:
        click.echo(exports.as_json(report) if as_json else exports.as_csv(report), nl=False)
    else:
        click.echo(terminal.as_text(report, RECENT_DAYS if since is None else None), nl=False)


COMMANDS: list[click.Command] = [usage]
