"""`add` and `remove`."""

import shlex

import click

from provider_bridge.cli import notices, options
from provider_bridge.errors import BridgeError

_MODELS_SHOWN = 12


@click.command(context_settings={"allow_extra_args": True}, no_args_is_help=True)
@click.argument("name")
@click.option("--url", metavar="URL", help="Its base URL, for a provider or an address that is not built in.")
@click.option("--api", metavar="API", help="openai-completions, openai-responses, anthropic-messages or ollama.")
@click.option("--model", "models", metavar="ID", multiple=True, help="Serve only this model. May be repeated.")
@click.option("--ask-key/--no-key", "has_key", default=None, help="By default, local servers are taken to have none.")
@options.common
def add(
    config: str | None,
    socket: str | None,
    name: str,
    url: str | None,
    api: str | None,
    models: tuple[str, ...],
    has_key: bool | None,
) -> None:
    """Set up a provider, and list its models.

    NAME is openai, anthropic, deepseek, openrouter, gemini, groq, mistral, xai, ollama, llama.cpp, vllm or lmstudio,
    or a name of your own with --url. The key is asked for, or read from standard input.
    """
    from provider_bridge.cli.adding import NewRoute
    from provider_bridge.protocol.records import printable
    from provider_bridge.settings.draft import Draft

    if click.get_current_context().args:  # click's own message would repeat it
        raise click.UsageError("Give one NAME. A key is asked for or piped in, since other users can see arguments.")
    notices.warn_if_service_reads_another(config)
    draft = Draft(config, socket)
    route = NewRoute(draft, name, url, api, models)
    key = route.ask_for_key(has_key)
    listed = route.try_out(key)
    if key and key.name not in draft.saved_keys:
        draft.add_key(key.name, key.value, route.name)
    draft.save()

    click.echo(f"Added {route.name} to {draft.config_file}")
    if key:
        click.echo(f"Its key is {key.name} in {draft.keys_file}")
    click.echo(f"\nModels: {len(listed):,}")
    for model in listed[:_MODELS_SHOWN]:
        click.echo(printable(f"  {route.name}/{model}"))
    if len(listed) > _MODELS_SHOWN:
        click.echo(f"  and {len(listed) - _MODELS_SHOWN:,} more: {_command(config, socket, 'models', route.name)}")
    click.echo()
    served = _reload_daemon(draft.settings.socket_path)
    if served is None:
        click.echo(f"Start the daemon: {_command(config, socket, 'serve')}")
    elif route.name not in served:
        notices.warn(f"The running daemon does not serve {route.name}, so it reads another config file.")
    if listed:
        asking = _command(config, socket, "ask", "-m", f"{route.name}/{route.sample(listed)}", "Say hello")
        click.echo(printable(f"Try: {asking}"))
    else:
        click.echo(f"Download or load a model there, then run: {_command(config, socket, 'models', '--refresh')}")


@click.command()
@click.argument("name")
@options.common
def remove(config: str | None, socket: str | None, name: str) -> None:
    """Remove a provider, and the key that `add` saved for it."""
    from provider_bridge.settings.draft import Draft
    from provider_bridge.settings.masking import masked
    from provider_bridge.settings.presets import preset_name

    notices.warn_if_service_reads_another(config)
    draft = Draft(config, socket)
    name = name if name in draft.declared else preset_name(name) or name
    if name not in draft.declared:
        if name in draft.settings.routes:
            raise BridgeError(f"{name} comes from `provider: deepseek`. Take that out of {draft.config_file}.")
        others = masked(", ".join(draft.declared)) or "none"
        raise BridgeError(f"{draft.config_file} has no provider {masked(name)}. It has: {others}.")
    key_name = draft.declared[name]["apiKeyEnv"].variable_name() or ""
    draft.remove_route(name)
    is_key_removed = draft.users_of(key_name) == {name} and draft.remove_key(key_name, name)
    draft.save()

    click.echo(f"Removed {name} from {draft.config_file}")
    if is_key_removed:
        click.echo(f"Removed {key_name} from {draft.keys_file}")
    elif key_name in draft.saved_keys:
        click.echo(f"Left {key_name} in {draft.keys_file}: another route names it, or `add {name}` did not save it.")
    if draft.settings.default.route == name:
        notices.warn(f"model.route still names {name}, so `ask` needs -m until you change that.")
    _reload_daemon(draft.settings.socket_path)


def _reload_daemon(socket_path: str | None) -> set[str] | None:
    """Have the daemon reload. Returns the providers that it then has, or None if it does not answer."""
    from provider_bridge.cli.choosing import health_once_listed
    from provider_bridge.client.blocking import BlockingClient

    if not socket_path:
        return None
    client = BlockingClient(socket_path)
    try:
        client.reload()
        health = health_once_listed(client)
    except BridgeError:  # the files are saved, so this is no failure
        return None
    return set(health.providers())


def _command(config: str | None, socket: str | None, command: str, *arguments: str) -> str:
    given = [*(["--config", config] if config else []), *(["--socket", socket] if socket else [])]
    return shlex.join(["provider-bridge", command, *given, *arguments])
