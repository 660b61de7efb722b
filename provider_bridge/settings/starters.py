"""The files that `init` writes. It never replaces one."""

import os
import textwrap
from pathlib import Path
from typing import NamedTuple

from provider_bridge import private_socket
from provider_bridge.errors import os_error_as
from provider_bridge.settings import deepseek
from provider_bridge.settings.editing import block
from provider_bridge.settings.values import Value
from provider_bridge.settings.yaml_file import socket_section


class Starter(NamedTuple):
    model_section: str
    sample_model: str
    key_name: str | None
    first_step: str | None


_HEAD = """\
# Settings for provider-bridge, in the format of Libre WebUI's cordis.config.yml.
# A running daemon applies edits within 2 seconds. `provider-bridge config` shows what is in force.
# Never put a key here: apiKeyEnv names one, and keys.env holds it.

"""

KEYS_HEADING = "# API keys for provider-bridge, one NAME=value a line. Keep this file private (mode 0600).\n"

_OLLAMA = """\
model:
  provider: libre-webui    # Libre WebUI needs this value if it shares the file
  route: ollama
  model: llama3.2    # what `provider-bridge ask` uses when no model is named
  providers:
    ollama:
      displayName: Ollama
      # Libre WebUI and DSH know this API. For a larger context, write `ollama` and give a model a contextWindow.
      api: openai-completions
      baseURL: http://127.0.0.1:11434/v1
      # Fetch each of these first, as in: ollama pull llama3.2
      models:
        - id: llama3.2
      # Also serve every model that Ollama has, by its full name, such as llama3.2:latest.
      discover: true
"""

_GATEWAY = """\
model:
  provider: libre-webui    # Libre WebUI needs this value if it shares the file
  route: gateway
  # model: my-model    # what `provider-bridge ask` uses when no model is named
  providers:
    gateway:
      displayName: My Gateway
      api: openai-completions
      # Your gateway's URL, up to but not including /chat/completions.
      baseURL: https://gateway.example/v1
      apiKeyEnv: GATEWAY_API_KEY
      # Serve every model that its GET /models lists.
      discover: true
      # models:
      #   - {id: my-model, contextWindow: 65536, maxTokens: 4096}
"""

_DEEPSEEK = """\
model:
  provider: libre-webui    # Libre WebUI needs this value if it shares the file
  route: deepseek
  model: deepseek-flash    # what `provider-bridge ask` uses when no model is named
  providers:
"""

_TAIL = """
# Your own price for a million tokens. Well-known vendors have list prices built in.
# currency: USD
# tariffs:
#   {route}:
#     {model}: {{input: 0.5, output: 1.5, cacheRead: 0.05}}

# Refuse calls once a limit is reached.
# budgets:
#   - {{per: day, cost: 5}}
"""

STARTERS = {
    "ollama": Starter(_OLLAMA, "llama3.2", None, "Have Ollama running with a model: ollama pull llama3.2"),
    "gateway": Starter(_GATEWAY, "my-model", "GATEWAY_API_KEY", "Set baseURL in the config file to your gateway's URL"),
    "deepseek": Starter(_DEEPSEEK, "deepseek-flash", "DEEPSEEK_API_KEY", None),
}


def heading(socket: str | None) -> str:
    """How a new config file starts."""
    if socket is None:
        return _HEAD
    socket = os.path.expanduser(socket)
    private_socket.check_spelling(socket)
    return _HEAD + socket_section(socket) + "\n"


def config_text(kind: str, socket: str | None) -> str:
    starter = STARTERS[kind]
    section = starter.model_section
    if kind == "deepseek":
        entry = deepseek.declared_route(Value("default", ("model", "baseUrl")))
        section += textwrap.indent(block({kind: entry}), "    ")
    return heading(socket) + section + _TAIL.format(route=kind, model=starter.sample_model)


def create(path: Path, text: str) -> bool:
    """Write a private file. False when something is already there."""
    if os.path.lexists(path):
        return False
    with os_error_as(f"{path}: cannot be written"):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
    return True
