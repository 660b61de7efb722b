"""Config files that must work as they stand."""

import pytest

from provider_bridge.apis.openai_chat.options import ChatCompat
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.settings.load import load_settings
from provider_bridge.settings.schema import Settings
from tests.settings.samples import OLLAMA
from tests.support.manual import DOCS, code_blocks


def test_no_config_file(bridge):
    assert load_settings(None, None) == Settings(socket_path=bridge.socket)


def test_ollama(load):
    """As the manual of 0.1.0 had it."""
    settings = load(OLLAMA)
    assert (settings.enabled, settings.default.route, settings.default.model) == (True, "ollama", "llama3.2")
    assert settings.routes["ollama"] == Route(
        compat=ChatCompat(),
        id="ollama",
        display_name="ollama",
        base_url="http://127.0.0.1:11434/v1",
        api_key_env="OLLAMA_API_KEY",
        models=(RouteModel(id="llama3.2", name="llama3.2", context_window=131072, max_tokens=4096),),
    )


def test_remote_gateway(load):
    remote = "https://gateway.example/v1\n      displayName: Acme Gateway"
    route = load(OLLAMA.replace("http://127.0.0.1:11434/v1", remote)).routes["ollama"]
    assert (route.base_url, route.display_name) == ("https://gateway.example/v1", "Acme Gateway")


def test_deepseek(load):
    (route,) = load("model: {provider: deepseek, route: deepseek, apiKeyEnv: DEEPSEEK_API_KEY}").routes.values()
    assert (route.id, route.base_url, route.api_key_env) == ("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY")
    assert route.compat.thinking_format == "deepseek"
    assert route.compat.requires_reasoning_content_on_assistant_messages
    assert [model.id for model in route.models] == ["deepseek-flash", "deepseek-v4-flash", "deepseek-v4-pro"]
    for model in route.models:
        assert (model.context_window, model.max_tokens, model.default_effort) == (1_000_000, 256_000, "high")
        assert model.reasoning_efforts == {"off": None, "low": "low", "high": "high", "max": "max"}


def test_none_serves_no_direct_route(load):
    assert load("model: {provider: none}").routes == {}
    assert load(OLLAMA.replace("pi-ai", "none")).routes == {}


def test_the_hosts_default_and_its_own_keys(load):
    assert load("model: {provider: libre-webui, model: ''}").default.model is None
    settings = load("""\
model: {provider: libre-webui, model: '', route: '', apiKeyEnv: OPENAI_API_KEY, baseUrl: '', providers: {}}
features: {streaming: true, tools: true, persistence: false}
workspacePath: /srv/work
sessionStorePath: !!js process.env.SESSIONS
""")
    assert (settings.routes, settings.skipped_routes, settings.warnings) == ({}, {}, ())


@pytest.mark.parametrize("page", ["../README", "budgets", "providers", "routes", "settings", "spending"])
def test_every_example_in_the_manual(load, page):
    examples = code_blocks(DOCS / f"{page}.md", "yaml")
    assert examples
    for settings in map(load, examples):
        assert settings.routes or settings.budgets or settings.tariffs
        assert (settings.warnings, settings.skipped_routes) == ((), {})
