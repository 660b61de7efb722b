"""`install`: the bundle, the DSH profile and the service. Each part skips what is already done."""

import os
import shlex
import shutil
import time
from functools import partial
from pathlib import Path

import provider_bridge
from provider_bridge import atomic, private_socket
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.protocol.health import Health
from provider_bridge.service import bundle, dsh_profiles, env_file, occupant, systemctl, unit, unit_variables
from provider_bridge.service.dsh_profiles import Profile
from provider_bridge.service.target import Target
from provider_bridge.service.worklog import Worklog
from provider_bridge.settings.key_file import read_key_file
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.schema import Settings
from provider_bridge.settings.yaml_file import socket_section

_RECONNECT_SECONDS = 3  # DSH takes up to 2


def install(asked: Target, profile: str | None, work: Worklog) -> None:
    target = asked.or_as_installed()
    settings, socket_path, installed = target.settings(), target.socket_path(), unit.installed()
    private_socket.check_path(socket_path)
    if systemctl.is_present():
        _check_unit_can_be_written(target, settings, installed)
    if target != asked:
        work.say(f"Keeping the service's options: {shlex.join(target.options())}")

    named = [Profile(profile)] if profile else dsh_profiles.set_up_by_install()
    with work.part():
        _add_bundle(named or [Profile(dsh_profiles.DEFAULT)], socket_path, work)
    with work.part():
        _set_up_service(target, installed, work)
    if removal := dsh_profiles.removal_of_original():
        work.advise("Take the original plugin out of DSH, and restart DSH. By default both use one socket:", removal)
    if systemctl.is_present():
        _tell_what_only_the_shell_has(settings, work)
    if not work.errors:
        _tell_host_settings(target, work)


def _check_unit_can_be_written(target: Target, settings: Settings, installed: unit.Installed) -> None:
    target.unit_text()
    if installed.condition == "foreign":
        raise BridgeError(
            f"{unit.path()} is not a file that provider-bridge wrote, so nothing was changed. "
            "Move it away, and install again."
        )
    for name, advice in unit_variables.left_behind().items():
        if name in settings.origins.values():
            raise SettingsError(f"{advice} Without it the service would call another endpoint, so nothing was changed.")
    if dropped := sorted(unit_variables.only_in_unit(installed.environment).keys() - env_file.read().keys()):
        raise SettingsError(
            f"The service has {dropped[0]}, and this shell does not. Without it a key could go to another host, so "
            f"nothing was changed. Set it again, or drop it with: {dropped[0]}= {target.command('install')}"
        )


def _add_bundle(profiles: list[Profile], socket_path: str, work: Worklog) -> None:
    folder = bundle.bundle_folder(socket_path)
    if "\\" in str(folder):
        raise BridgeError(f"DSH cannot link to {folder}: pnpm reads a backslash as a slash. Change XDG_STATE_HOME.")
    if renewed := bool(bundle.outdated_files(folder, socket_path)):
        work.do(f"write the bundle to {folder}", partial(bundle.ensure_bundle, socket_path))
    for profile in profiles:
        adding = profile.plugin_command("add", str(folder))
        if profile.links_to(folder):
            work.say(f"DSH's profile {profile.name} has the bundle")
            if not renewed:
                continue
        elif shutil.which("dsh"):
            work.run(adding)
        else:
            work.advise("If you use DSH, which is not on the PATH, run this and restart it:", shlex.join(adding))
            continue
        work.advise("Start or restart DSH, so that it loads the bundle:", profile.boot_command())


def _set_up_service(target: Target, installed: unit.Installed, work: Worklog) -> None:
    socket_path, state = target.socket_path(), systemctl.state()
    rewritten = systemctl.is_present() and _write_unit(target, installed, work)
    # The service runs on even when its unit file has been removed.
    is_serving = state is not None and state.is_active and installed.option("--socket") in (None, socket_path)
    if state and (rewritten or state.needs_reload):
        work.run(systemctl.command("daemon-reload"))
    if state and not state.is_enabled:
        # By path, which works even if the manager's XDG_CONFIG_HOME is not this shell's.
        work.run(systemctl.command("enable", str(unit.path())))

    listening = occupant.is_listening(socket_path)
    health = occupant.health(socket_path)
    if listening and not (health or is_serving):
        raise _blocked(occupant.foreign_listener(socket_path), target)
    if state is None:
        _tell_how_to_start(target, listening, work)
        return
    if listening and not is_serving:
        raise BridgeError(
            f"A provider-bridge that is not the service is serving {socket_path}. "
            f"Stop it, then run: {target.command('install')}"
        )
    if rewritten or not health or _started_before_last_change(socket_path):
        _restart(target, state, work)
    if not work.dry_run:
        _report_health(target, _await_health(socket_path, before=health), work)


def _write_unit(target: Target, installed: unit.Installed, work: Worklog) -> bool:
    """Returns whether the file changed."""
    text, path = target.unit_text(), unit.path()
    if installed.condition == "edited":
        work.advise(
            f"{path} has been edited, so it was not renewed. Move your changes to a drop-in, then renew it:",
            shlex.join(systemctl.command("edit", unit.NAME)),
            f"rm {shlex.quote(str(path))} && {target.command('install')}",
        )
    if installed.condition == "edited" or installed.text == text:
        return False

    def write() -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        atomic.replace(path, text)

    work.do(f"write {path}", write)
    if installed.text:
        before, after = installed.text.splitlines()[1:], text.splitlines()[1:]
        for sign, lines, others in (("-", before, after), ("+", after, before)):
            for line in lines:
                if line not in others:
                    work.say(f"  {sign} {line}")
    elif names := unit_variables.from_shell():
        work.say(f"  with this shell's {', '.join(names)}")
    return True


def _started_before_last_change(socket_path: str) -> bool:
    """Compares file times, because two installs from git can have the same version number."""
    files = [unit.path(), env_file.path(), *Path(provider_bridge.__file__).parent.rglob("*.py")]
    return os.stat(socket_path).st_mtime_ns < max(file.stat().st_ctime_ns for file in files if file.exists())


def _restart(target: Target, state: systemctl.State, work: Worklog) -> None:
    if state.has_failed:
        work.run(systemctl.command("reset-failed", unit.NAME))  # it may have reached StartLimitBurst
    try:
        work.run(systemctl.command("restart", unit.NAME))  # returns once the daemon has said that it is ready
    except BridgeError as error:
        if stale := occupant.stale_socket(target.socket_path()):
            raise _blocked(stale, target) from None
        raise BridgeError(f"{error}\nSee why: {systemctl.SHOW_LOG}") from None


def _blocked(obstacle: BridgeError, target: Target) -> BridgeError:
    return BridgeError(f"{obstacle}\n  {obstacle.fix}\nThen run again: {target.command('install')}")


def _await_health(socket_path: str, before: Health | None) -> Health:
    """Give DSH a moment to come back, and routes to list their models."""
    awaited = {service.name for service in before.services if service.state == "ready"} if before else set()
    deadline = time.monotonic() + _RECONNECT_SECONDS
    while health := occupant.health(socket_path):
        pending = [
            service
            for service in health.services
            if service.state == "failed" or (service.state != "ready" and service.name in awaited)
        ]
        if not pending or time.monotonic() > deadline:
            return health
        time.sleep(0.1)
    raise BridgeError(f"The service does not answer on {socket_path}. See why: {systemctl.SHOW_LOG}")


def _report_health(target: Target, health: Health, work: Worklog) -> None:
    work.say(f"provider-bridge {health.version} is serving on {target.socket_path()}")
    for service in health.services:
        if service.state in ("degraded", "failed"):
            work.say(f"  {service.name}: {service.detail}")
    if not health.enabled:
        work.advise("The bridge is disabled. Turn it on:", target.command("enable"))
    elif not health.ready:
        work.advise("It has no model until DSH attaches, or you add a provider:", target.command("add"))


def _tell_how_to_start(target: Target, is_running: bool, work: Worklog) -> None:
    cause = "No systemd user manager answers" if systemctl.is_present() else "systemd was not found"
    advice, commands = f"{cause}. {'Restart' if is_running else 'Run'} the daemon yourself", [target.command("serve")]
    if systemctl.is_present():
        advice += ", or start the service from a login session"
        commands.append(shlex.join(systemctl.command("enable", "--now", str(unit.path()))))
    work.advise(f"{advice}:", *commands)


def _tell_what_only_the_shell_has(settings: Settings, work: Worklog) -> None:
    keys = Keys()
    for problem in filter(None, (keys.problem, read_key_file(str(env_file.path())).refusal)):
        work.advise(problem)
    for name in sorted({route.api_key_env for route in settings.routes.values() if route.api_key_env}):
        source = keys.source(name)
        if source.in_environment and not source.line and name not in env_file.read():
            work.advise(
                f"Only this shell has {name}, and the service will not see it. Copy it to the key file:",
                unit_variables.saving_command(name, Path(keys.path)),
            )
    for name, advice in unit_variables.left_behind().items():
        saving = unit_variables.saving_command(name, env_file.path())
        work.advise(advice, saving, shlex.join(systemctl.command("restart", unit.NAME)))


def _tell_host_settings(target: Target, work: Worklog) -> None:
    setting = socket_section(target.socket_path())
    connecting = target.command("host", "connect", "DIR")
    advice = f"If you use Libre WebUI, put this in its cordis.config.yml, or let `{connecting}` do it:"
    work.advise(advice, *setting.splitlines())
    work.advise("Check the whole chain:", target.command("doctor"))
