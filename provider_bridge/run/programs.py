"""How the OpenAI and Anthropic SDKs, Claude Code and Codex are told to use the forwarder. No file is edited."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.records import encode
from provider_bridge.run import TOKEN_VARIABLE

# Variables that hold a real credential, or would send a call somewhere else.
_REMOVED = re.compile(
    r"""(ANTHROPIC|OPENAI)_(\w+_)?(KEY|TOKEN|TOKEN_FILE|HEADERS|PROFILE|URL|SOCKET|PROXY|TYPE)
      | CLAUDE_CODE_(OAUTH_\w+|API_KEY_FILE_DESCRIPTOR|API_BASE_URL)
      | CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)
      | CODEX_(API_KEY|ACCESS_TOKEN)""",
    re.VERBOSE,
)
_MODEL_VARIABLES = (
    "OPENAI_MODEL",
    "ANTHROPIC_MODEL",
    # Claude Code picks one of these for background work and for subagents.
    *(f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("HAIKU", "SONNET", "OPUS", "FABLE")),
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_PACKAGE_RUNNERS = {"npx", "pnpx", "bunx"}
_CLAUDE_CODE = ("claude", "@anthropic-ai/claude-code")
_CLAUDE_CODE_OUTPUT_TOKENS = 32_000
_CODEX = ("codex", "@openai/codex")
_WRAPPERS = os.path.join(os.path.dirname(__file__), "bin")


def needs_model(command: Sequence[str]) -> bool:
    """By default Claude Code and Codex ask for their vendors' models, by names that the daemon does not have."""
    return _position(command, (*_CLAUDE_CODE, *_CODEX)) is not None


def environment(
    command: Sequence[str], inherited: Mapping[str, str], url: str, token: str, model: Model | None
) -> dict[str, str]:
    variables = {name: value for name, value in inherited.items() if not _REMOVED.fullmatch(name)}
    variables |= dict.fromkeys((TOKEN_VARIABLE, "OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN"), token)
    variables |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
    if _position(command, _CLAUDE_CODE) is None:  # it asks whether to trust each new key
        variables["ANTHROPIC_API_KEY"] = token
    # Otherwise a provider in Claude Code's settings files would win over these variables.
    variables["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
    for name in ("no_proxy", "NO_PROXY"):
        hosts = inherited.get(name) or inherited.get(name.swapcase())
        variables[name] = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
    if model:
        variables |= dict.fromkeys(_MODEL_VARIABLES, model.id)
        if model.context_window:
            variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context_window)
        # Claude Code's own output limit may be over the model's limit or leave no room for the prompt.
        output = model.default_max_tokens or _CLAUDE_CODE_OUTPUT_TOKENS
        if model.context_window:
            output = min(output, model.context_window // 4)
        variables.setdefault("CLAUDE_CODE_MAX_OUTPUT_TOKENS", str(output))
    path = [folder for folder in os.get_exec_path(inherited) if folder != _WRAPPERS]
    if _position(command, _CODEX) is None and (codex := shutil.which("codex", path=os.pathsep.join(path))):
        variables["PROVIDER_BRIDGE_CODEX"] = shlex.join(command_line([os.path.abspath(codex)], url, model))
        variables["PATH"] = os.pathsep.join([_WRAPPERS, *path])
    return variables


def command_line(command: Sequence[str], url: str, model: Model | None) -> list[str]:
    """Codex takes a provider only from its config file or its arguments."""
    if (position := _position(command, _CODEX)) is None:
        return list(command)
    provider = f'{{name="provider-bridge",base_url="{url}/v1",env_key="{TOKEN_VARIABLE}",wire_api="responses"}}'
    overrides = ['model_provider="provider-bridge"', f"model_providers.provider-bridge={provider}"]
    if model:
        overrides += [f"{key}={encode(model.id).decode()}" for key in ("model", "review_model")]
        if model.context_window:
            overrides.append(f"model_context_window={model.context_window}")
    options = [part for override in overrides for part in ("-c", override)]
    return [*command[: position + 1], *options, *command[position + 1 :]]


def _position(command: Sequence[str], names: tuple[str, ...]) -> int | None:
    """Where the command names one of these programs, directly or as a package for npx to run."""
    program = os.path.basename(command[0])
    if program in _PACKAGE_RUNNERS:
        return next((at for at, part in enumerate(command) if re.sub(r"\b@.*", "", part) in names), None)
    return 0 if program in names else None
