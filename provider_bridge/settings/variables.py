"""The environment variables that override the config file."""

import os

from provider_bridge.settings.values import BOOLEANS, Value

SETTINGS = "LIBRE_CORDIS_SETTINGS"
COMPOSITION = "LIBRE_CORDIS_CONFIG"
SOCKET = "LIBRE_DSH_PROVIDER_SOCKET"
ENABLED = "LIBRE_CORDIS_ENABLED"
TRACE = "LIBRE_CORDIS_TRACE"
DEEPSEEK_URL = "DEEPSEEK_BASE_URL"

_SWITCHES = (ENABLED, TRACE)
_OVERRIDES: dict[tuple[str | int, ...], str] = {
    ("features", "enabled"): ENABLED,
    ("trace",): TRACE,
    ("model", "provider"): "LIBRE_CORDIS_MODEL_PROVIDER",
    ("model", "route"): "LIBRE_CORDIS_MODEL_ROUTE",
    ("model", "model"): "LIBRE_CORDIS_MODEL",
    ("model", "baseUrl"): "LIBRE_CORDIS_BASE_URL",
    ("model", "apiKeyEnv"): "LIBRE_CORDIS_API_KEY_ENV",
}

ALL = (SETTINGS, COMPOSITION, SOCKET, *_OVERRIDES.values(), DEEPSEEK_URL)


def overridden(value: Value) -> Value:
    """The setting's variable where that is set, and otherwise the config file's value."""
    name = _OVERRIDES[value.path]
    text = os.environ.get(name, "").strip()
    usable = text.lower() in BOOLEANS if name in _SWITCHES else bool(text)
    return Value(name, value.path, text) if usable else value


def warnings() -> list[str]:
    return [
        f"{name} is ignored: it takes 1, true, yes or on, and 0, false, no or off"
        for name in _SWITCHES
        if os.environ.get(name, "").strip().lower() not in ("", *BOOLEANS)
    ]
