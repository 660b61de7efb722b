import json
from decimal import Decimal

import pytest
from msgspec.structs import replace

from provider_bridge.apis.openai_chat.options import ChatCompat
from provider_bridge.errors import SettingsError
from provider_bridge.settings.report import setting_rows
from provider_bridge.settings.schema import Tariff
from tests.settings.samples import with_route


def test_a_route_that_names_no_key_has_none(load, environ):
    environ["OPENAI_API_KEY"] = "not ours"
    assert load(with_route() + "  route: p").routes["p"].api_key_env is None


def test_the_model_section_applies_to_its_own_route_only(load):
    rest = "    q: {baseURL: 'http://q', discover: true}\n  route: p\n  baseUrl: http://new\n  apiKeyEnv: SHARED\n"
    p, q = load(with_route() + rest).routes.values()
    assert (p.base_url, p.api_key_env, q.base_url, q.api_key_env) == ("http://new", "SHARED", "http://q", None)
    assert load(with_route("apiKeyEnv: OWN") + rest).routes["p"].api_key_env == "OWN"


@pytest.mark.parametrize(
    ("rest", "warning"),
    [
        ("  route: P", "did you mean `p`?"),
        ("  model: p/m", "write them apart, as `route: p` and `model: m`"),
        ("  route: p\n  model: p/m", "write them apart"),
        ("  provider: deepseek\n  model: deepseek/deepseek-v4-pro", "write them apart"),
        ("      reasoning: hgih", "reasoning has no effect"),
        ("tariffs: {p: {mm: {input: 1}}}", "tariffs.p.mm is not among that route's models; did you mean `m`?"),
        ("tariffs: {P: {m: {input: 1}}}", "tariffs.P names none of model.providers; did you mean `p`?"),
        ("  baseUrl: http://new", "model.baseUrl has no effect"),
        ("  route: p\n  apiKeyEnv: OPENAI_API_KEY", "sends OPENAI_API_KEY to an endpoint that is not OpenAI's"),
    ],
)
def test_likely_mistakes(load, rest, warning):
    (found,) = load(with_route() + rest).warnings
    assert warning in found


@pytest.mark.parametrize(
    "text",
    [
        "model: {provider: deepseek}\ntariffs: {deepseek-official: {m: {input: 1}}}",
        with_route("discover: true") + "tariffs: {p: {unlisted: {input: 1}}}",
        with_route("discover: true") + "  route: p\n  model: p/auto",
        with_route(models="[{id: p/m}, {id: m}]") + "  model: p/m",
        with_route("reasoning: high", models="[{id: a}, {id: b, reasoningEfforts: {high: high}}]"),
    ],
)
def test_what_may_be_right_gets_no_warning(load, text):
    assert load(text).warnings == ()


def test_every_route_key(load):
    keys = """\
headers: {X-Team: blue, X-Retries: 007}
streamIdleTimeoutMs: 2500
maxConcurrentRequests: 2
reasoning: high
retryPolicy: {mode: always}
compat: {maxTokensField: max_completion_tokens, thinkingFormat: deepseek, supportsUsageInStreaming: false,
  supportsReasoningEffort: false, supportsDeveloperRole: true, requiresReasoningContentOnAssistantMessages: true}
"""
    models = "[{id: a, name: A, reasoningEfforts: {off: , high: high, max: ultra}}, {id: b, reasoningEfforts: false}]"
    route = load(with_route(keys, models=models)).routes["p"]
    assert route.headers == {"X-Team": "blue", "X-Retries": "007"}
    assert "blue" not in repr(route)
    assert (route.stream_idle_timeout, route.max_concurrent) == (2.5, 2)
    assert route.compat == ChatCompat(
        max_tokens_field="max_completion_tokens",
        thinking_format="deepseek",
        supports_usage_in_streaming=False,
        supports_reasoning_effort=False,
        supports_developer_role=True,
        requires_reasoning_content_on_assistant_messages=True,
    )
    assert [(model.name, model.reasoning_efforts, model.default_effort) for model in route.models] == [
        ("A", {"off": None, "high": "high", "max": "ultra"}, "high"),
        ("b", {}, None),
    ]


@pytest.mark.parametrize(
    ("url", "field", "deepseek"),
    [
        ("https://API.openai.com/v1", "max_completion_tokens", False),
        ("https://acme.openai.azure.com/openai/v1?api-version=1", "max_completion_tokens", False),
        ("https://api.deepseek.com/v1", "max_tokens", True),
        ("https://notdeepseek.com/api.openai.com", "max_tokens", False),
    ],
)
def test_defaults_by_endpoint(load, url, field, deepseek):
    compat = load(with_route(url=url)).routes["p"].compat
    assert compat.max_tokens_field == field
    assert (compat.thinking_format == "deepseek") == compat.requires_reasoning_content_on_assistant_messages == deepseek
    stated = load(with_route("compat: {maxTokensField: max_tokens, thinkingFormat: openai}", url=url)).routes["p"]
    assert stated.compat == replace(compat, max_tokens_field="max_tokens", thinking_format="openai")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_route("api: bedrock-converse-stream"), "attach this provider through DSH"),
        (with_route("api: openai-codex-responses"), "attach this provider through DSH"),
        (with_route("api: openai-completion"), "did you mean `openai-completions`?"),
        (
            with_route("baseUrl: http://x"),
            ":6: model.providers.p has an unknown key `baseUrl`; did you mean `baseURL`?",
        ),
        (with_route("apiKey: hunter2"), "put the key in keys.env"),
        (with_route("compat: {supportsStor: false}"), "did you mean `supportsStore`?"),
        (with_route("compat: {supportsAudioInStreaming: false}"), "is not a switch that is known here; remove it"),
        (with_route("compat: {thinkingFormat: novel}"), "must be one of openai, deepseek"),
        (with_route(models="[{id: m, contextWindw: 1}]"), "did you mean `contextWindow`?"),
        (with_route(models="[]"), "has no models"),
        (with_route(url=""), "has no baseURL"),
    ],
)
def test_a_route_that_cannot_be_served_is_skipped(load, text, cause):
    settings = load(text + "    other: {baseURL: 'http://q', discover: true}\n")
    assert list(settings.routes) == ["other"]
    assert cause in settings.skipped_routes["p"]


def test_deepseeks_endpoint(load, environ):
    environ["DEEPSEEK_BASE_URL"] = "http://127.0.0.1:1/"
    route = load("model: {provider: deepseek, model: deepseek-v4-pro}").routes["deepseek"]
    assert (route.base_url, route.api_key_env, len(route.models)) == ("http://127.0.0.1:1", "DEEPSEEK_API_KEY", 3)
    assert route.compat.thinking_format == "deepseek"
    route = load("model: {provider: deepseek, baseUrl: 'http://127.0.0.1:2'}").routes["deepseek"]
    assert route.base_url == "http://127.0.0.1:2"


def test_deepseek_does_not_take_over_a_declared_route(load):
    with pytest.raises(SettingsError, match=r":3: model.providers.p has the name that `provider: deepseek` gives"):
        load(with_route() + "  provider: deepseek\n  route: p")


@pytest.mark.parametrize("provider", ["my gateway", "dsh-native:my%20gateway", "dsh-native:my gateway"])
def test_tariffs(load, provider):
    tariffs = load(f"tariffs:\n  {provider}:\n    3.10: {{input: 0.1, output: '2', cacheRead: 0}}").tariffs
    prices = Tariff(input=Decimal("0.1"), output=Decimal(2), cache_read=Decimal(0))
    assert tariffs == {("dsh-native:my%20gateway", "3.10"): prices}


FROM_DSH = """\
defaultContextWindow: 8000
defaultMaxTokens: 100
defaultInput: [text, image]
thinkingBudgets: {low: 1024}
cacheRetention: long
transport: sse
timeoutMs: 0
websocketConnectTimeoutMs: 5
maxRequestImageBytes: 5
modelOverrides: {}
compat: {supportsStore: false, supportsStrictMode: false, cacheControlFormat: anthropic, supportsDeveloperRole: true}
"""


def test_a_block_pasted_from_dsh(load):
    models = "[{id: a, input: []}, {id: b, contextWindow: 9, input: [text], compat: {thinkingFormat: qwen}}]"
    settings = load(with_route(FROM_DSH, models=models))
    route = settings.routes["p"]
    assert [(model.context_window, model.max_tokens, model.input, model.compat) for model in route.models] == [
        (8000, None, ("text", "image"), None),
        (9, None, ("text",), ChatCompat(supports_developer_role=True, supports_store=False, thinking_format="qwen")),
    ]
    assert (route.thinking_budgets, route.cache_retention, settings.warnings) == ({"low": 1024}, "long", ())
    shown = {row.path[3:]: row.value for row in setting_rows(settings)}
    assert shown["compat", "supportsDeveloperRole"] is True
    assert shown["models", 1] == "b (contextWindow 9, input text, thinkingFormat qwen)"


def test_extra_body_has_yamls_types_and_is_not_shown(load):
    settings = load(with_route("extraBody: {a: [1, -0.5, 1e3, true, null, off, '1', 'true', 1.2.3], key: hunter2}"))
    assert (
        json.dumps(settings.routes["p"].extra_body["a"]) == '[1, -0.5, 1000.0, true, null, "off", "1", "true", "1.2.3"]'
    )
    assert "hunter2" not in str(setting_rows(settings))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        *((f"extraBody: {{{name}: x}}", "cannot be set here") for name in ("model", "models", "messages", "stream")),
        ("extraBody: {a: !!js x}", "is not evaluated"),
        ("apiKeyHeader: 'api-key: x'", "must be the name of the header"),
        ("defaultInput: [audio]", "must be one of text, image"),
        ("compat: {chatTemplateKwargs: {a: {$var: other}}}", "is not in the form"),
    ],
)
def test_wrong_route_values(load, keys, cause):
    with pytest.raises(SettingsError, match=cause):
        load(with_route(keys))
