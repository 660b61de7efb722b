"""`unit`, `install`, `uninstall`, `doctor` and `bundle`."""

import json
import shlex
from functools import partial
from typing import TYPE_CHECKING

import click

from provider_bridge.cli import notices, options

if TYPE_CHECKING:
    from provider_bridge.service.worklog import Worklog

_dry_run = click.option("--dry-run", is_flag=True, help="Show the steps, and change nothing.")


def _profile_name(_ctx: click.Context, _param: click.Parameter, name: str | None) -> str | None:
    if name is not None and (name[:1] in ("", ".", "-") or "/" in name or not name.isprintable()):
        raise click.BadParameter("give the name of a DSH profile, such as web")
    return name


_profile = partial(click.option, "--profile", metavar="NAME", callback=_profile_name)


@click.command()
@options.common
def unit(config: str | None, socket: str | None) -> None:
    """Print the systemd user unit."""
    from provider_bridge import private_socket
    from provider_bridge.service import unit_variables
    from provider_bridge.service.target import Target

    target = Target(config, socket).or_as_installed()
    private_socket.check_path(target.socket_path())
    left_behind = unit_variables.left_behind()
    click.echo(target.unit_text(), nl=False)
    for advice in left_behind.values():
        notices.warn(advice)


@click.command()
@_profile(help="The DSH profile whose models to serve. Default: as last installed, or web.")
@_dry_run
@options.common
def install(config: str | None, socket: str | None, profile: str | None, dry_run: bool) -> None:
    """Add the bundle to DSH, and start the service.

    Run it again after an upgrade.
    """
    from provider_bridge.service.install import install
    from provider_bridge.service.target import Target
    from provider_bridge.service.worklog import Worklog

    work = Worklog(dry_run, click.echo)
    install(Target(config, socket), profile, work)
    _conclude(work)


@click.command()
@_profile(help="The DSH profile to take the bundle out of. Default: each that `install` added it to.")
@_dry_run
@options.common
def uninstall(config: str | None, socket: str | None, profile: str | None, dry_run: bool) -> None:
    """Undo `install`, keeping settings, keys and usage."""
    from provider_bridge.service.uninstall import uninstall
    from provider_bridge.service.worklog import Worklog

    work = Worklog(dry_run, click.echo)
    uninstall(profile, work)
    _conclude(work)


def _conclude(work: "Worklog") -> None:
    if work.left_to_do:
        click.echo("\nLeft to do:")
    options.echo_steps(work.left_to_do)
    for error in work.errors:
        click.echo(f"\nError: {error}", err=True)
    if work.errors:
        raise SystemExit(1)


@click.command()
@click.option("--call", is_flag=True, help="Also make one real call to each provider, of at most 16 output tokens.")
@options.as_json
@options.common
def doctor(config: str | None, socket: str | None, call: bool, as_json: bool) -> None:
    """Find what is wrong, and how to fix it.

    It spends no token without --call, and exits 1 on a fault.
    """
    from provider_bridge.doctor import examine
    from provider_bridge.protocol.records import printable
    from provider_bridge.service.target import Target

    findings = examine(Target(config, socket), with_calls=call)
    faults = sum(finding.status == "fault" for finding in findings)
    if as_json:
        shown = [dict(zip(("check", "status", "message", "mend"), finding, strict=True)) for finding in findings]
        click.echo(json.dumps({"ok": not faults, "findings": shown}, indent=2))
    else:
        for check, status, message, fix in findings:
            click.echo(printable(f"{status.upper() if status == 'fault' else status:<8} {check}: {message}"))
            if fix:
                click.echo(printable(f"{'':<8} $ {fix}"))
        click.echo(f"\n{faults or 'No'} fault{'s' if faults > 1 else ''} found.")
    if faults:
        raise SystemExit(1)


@click.command()
@click.argument("out_dir")
@click.argument("socket_path", required=False)
@options.common
def bundle(config: str | None, socket: str | None, out_dir: str, socket_path: str | None) -> None:
    """Write the DSH plugin bundle to a new directory.

    SOCKET_PATH is the daemon's socket, by default the one in force.
    """
    from pathlib import Path

    from provider_bridge.service.bundle import write_bundle
    from provider_bridge.settings.load import locate_socket

    folder = Path(out_dir).absolute()
    write_bundle(folder, locate_socket(config, socket) if socket_path is None else socket_path)
    click.echo(f"Wrote {folder}. DSH links to it, so keep it there. Add it to a profile:")
    click.echo(f"  dsh plugin --profile web add {shlex.quote(str(folder))}")
