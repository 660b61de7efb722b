"""The settings, the private files and the socket's path."""

import os
from collections.abc import Iterator
from contextlib import suppress

from provider_bridge import private_socket
from provider_bridge.errors import SettingsError, UnsafeSocket
from provider_bridge.findings import Finding, edit, fault, ok, warning
from provider_bridge.protocol.health import PROVIDER_PREFIX
from provider_bridge.service import env_file
from provider_bridge.service.target import Target
from provider_bridge.settings import paths, variables
from provider_bridge.settings.key_file import read_key_file
from provider_bridge.settings.masking import masked
from provider_bridge.settings.schema import Settings


def unreadable_settings(target: Target, error: SettingsError) -> Finding:
    return fault("settings", str(error), error.fix or fix_at_origin(error.origin or "", target))


def check_settings(target: Target, settings: Settings) -> Iterator[Finding]:
    yield ok("settings", f"Read {settings.config_file}." if settings.config_file else "There is no config file.")
    for message in settings.warnings:
        yield warning("settings", message, fix_at_origin(_origin_of(message), target))
    for route, cause in settings.skipped_routes.items():
        yield fault(PROVIDER_PREFIX + masked(route), f"Skipped: {cause}", fix_at_origin(_origin_of(cause), target))
    if not settings.enabled:
        pin = settings.enabled_pin
        fix = fix_at_origin(pin, target) if pin else target.command("enable")
        yield fault("settings", f"The bridge is disabled{f' by {pin}' if pin else ''}.", fix)


def check_private_files() -> Iterator[Finding]:
    keys = read_key_file(str(paths.keys_file()))
    if keys.problem:
        yield fault("keys", keys.problem, keys.fix or edit(paths.keys_file()))
    for message in keys.warnings:
        yield warning("keys", message, edit(paths.keys_file()))

    try:
        env_file.read()
    except SettingsError as error:
        yield fault("keys", str(error), edit(env_file.path()))
    else:
        if (file := read_key_file(str(env_file.path()))).refusal:
            yield fault("keys", file.refusal, file.fix or edit(env_file.path()))


def check_socket(target: Target, asked: Target) -> Iterator[Finding]:
    try:
        path = target.socket_path()
    except SettingsError as error:
        yield unreadable_settings(target, error)._replace(check="socket")
        return
    try:
        with suppress(FileNotFoundError):
            private_socket.check_socket(path)
            link = path + private_socket.LINK_SUFFIX
            if len(link.encode()) <= private_socket.PATH_BYTES:  # its suffix may take it past the limit
                private_socket.check_socket(link)
    except UnsafeSocket as error:
        better = error.better_path or str(paths.state_dir().resolve() / "run/llm.sock")
        yield fault("socket", str(error), error.fix or target._replace(socket=better).command("install"))
        return
    yield ok("socket", f"{path}: path and permissions are correct.")
    if target != asked:
        message = "The service has options of its own, which were followed here. Other commands need them too."
        yield warning("socket", message, target.command("models"))


def fix_at_origin(origin: str, target: Target) -> str:
    """`origin` is the variable or `file:line` that gave a setting."""
    if origin in variables.ALL:
        return f"unset {origin}"
    return edit(target.config_path) if os.path.lexists(target.config_path) else target.command("init")


def _origin_of(remark: str) -> str:
    """A remark about a setting begins with its origin."""
    return remark.partition(" ")[0].removesuffix(":")
