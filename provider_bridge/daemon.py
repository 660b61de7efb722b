"""Wires sockets, servers, broker and sources into one nursery, and follows signals until told to stop."""

import gc
import signal
from collections.abc import AsyncIterator
from contextlib import closing
from functools import partial

import trio

from provider_bridge import journal, server, tuning
from provider_bridge.broker.broker import Broker
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.notify import feed_watchdog, notify, notify_reloading
from provider_bridge.protocol.health import CALL_FAILED, LISTING, LISTING_FAILED
from provider_bridge.settings import paths, socket_link, variables
from provider_bridge.settings.reload import LiveSettings
from provider_bridge.sources.direct.source import DirectRoutes
from provider_bridge.sources.direct.transport import Transport
from provider_bridge.sources.dsh.source import DshLink
from provider_bridge.sources.echo import Echo
from provider_bridge.usage.ledger import Ledger
from provider_bridge.wire.accepting import accept_forever
from provider_bridge.wire.ownership import Listener, listen
from provider_bridge.wire.pump import Pump

GRACE_SECONDS = 10
_MODELS_ANNOUNCED = 20
_NOT_LOGGED = (LISTING, LISTING_FAILED, CALL_FAILED)  # the last two may quote the provider


def serve(config: str | None, socket_option: str | None, demo: bool) -> None:
    tuning.fill_standard_streams()
    settings = LiveSettings(config, socket_option)
    path = settings.current.socket_path
    if path is None:
        raise SettingsError(f"{variables.SOCKET} is empty, which turns the socket off. Unset it, or use --socket.")
    tuning.allow_many_files()
    tuning.keep_freed_memory()
    with (
        listen(path) as (public, link),
        closing(Ledger(paths.state_dir())) as ledger,
        socket_link.published(settings.config_path, path),
    ):
        try:
            trio.run(_run, settings, ledger, public, link, demo)
        except ExceptionGroup as group:
            journal.bug(group)
            raise BridgeError("The daemon stopped on an unexpected error.") from None


async def _run(settings: LiveSettings, ledger: Ledger, public: Listener, link: Listener, demo: bool) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            pump = Pump()
            transport = Transport(pump)
            broker = Broker(ledger, settings)
            broker.memory.on_large_release = lambda: pump.timers.set(
                tuning.return_freed_memory, trio.current_time() + 1
            )
            direct = DirectRoutes(transport, nursery, broker.refresh)
            dsh = DshLink(broker.refresh)
            broker.sources = [direct, *([Echo(nursery)] if demo else []), dsh]

            def apply_settings(requested: bool) -> None:
                current = settings.current
                journal.tracing = current.trace
                ledger.configure(current)
                direct.configure(current, settings.keys, requested)
                broker.refresh()
                _log_problems(settings, broker)

            def settings_changed(requested: bool) -> None:
                journal.info(f"settings read again; the bridge is {'on' if settings.current.enabled else 'off'}")
                apply_settings(requested)

            apply_settings(requested=True)
            await nursery.start(settings.watch, settings_changed)  # before any SIGHUP, whose reload reports to it
            for task in (pump.run, ledger.run, feed_watchdog):
                nursery.start_soon(task)
            nursery.start_soon(accept_forever, public, partial(server.serve, broker), pump, nursery)
            nursery.start_soon(accept_forever, link, dsh.serve, pump, nursery)
            gc.set_threshold(10_000)  # a long history makes thousands of objects, and none of them cycles
            gc.freeze()  # what start-up made lives for good, so collections need not visit it
            _announce(public.path, broker)
            notify("READY=1")

            await _reload_until_stopped(signals, settings)
            notify("STOPPING=1")
            journal.info(f"stopping; running calls have {GRACE_SECONDS} s to finish, or until a second signal")
            grace = trio.CancelScope(relative_deadline=GRACE_SECONDS)
            nursery.start_soon(_cut_short, grace, signals)
            await broker.stop(grace)
            with trio.move_on_after(3):
                await ledger.settle()
            nursery.cancel_scope.cancel()


async def _reload_until_stopped(signals: AsyncIterator[int], settings: LiveSettings) -> None:
    while await anext(signals) == signal.SIGHUP:
        notify_reloading()
        settings.reload()
        notify("READY=1")


async def _cut_short(grace: trio.CancelScope, signals: AsyncIterator[int]) -> None:
    while await anext(signals) == signal.SIGHUP:
        pass
    grace.cancel()


def _log_problems(settings: LiveSettings, broker: Broker) -> None:
    for warning in (*settings.current.warnings, *settings.keys.warnings):
        journal.warning(warning)
    for service in broker.health().services:
        if service.state in ("degraded", "failed") and service.code not in _NOT_LOGGED:
            journal.warning(f"{service.name}: {service.detail}")


def _announce(path: str, broker: Broker) -> None:
    lines = [f"Listening on {path}"]
    health = broker.health()
    models = broker.catalog().models if health.enabled else []
    lines += [f"  {model.id}  {model.name}" for model in models[:_MODELS_ANNOUNCED]]
    if len(models) > _MODELS_ANNOUNCED:
        lines.append(f"  and {len(models) - _MODELS_ANNOUNCED:,} more: provider-bridge models")
    if health.error:
        lines.append(health.error)
    journal.announce(lines)
