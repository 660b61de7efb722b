"""The config file as people really save it, and as they get it wrong."""

import json
import re
import textwrap

import pytest
import yaml
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from provider_bridge.errors import SettingsError
from provider_bridge.settings import report
from tests.settings.samples import KEYS, OLLAMA, SECRET_PART, VENDOR_KEYS, with_route

MERGED = OLLAMA.replace("api: openai-completions", "<<: [{api: openai-completions}, {api: other, baseURL: 'http://x'}]")

SAVED = {
    "bom": "\ufeff" + OLLAMA,
    "crlf": OLLAMA.replace("\n", "\r\n"),
    "comments": "# réglages 🔧\n" + OLLAMA.replace("\n", "  # note\n\n"),
    "markers": f"%YAML 1.2\n---\n{OLLAMA}...\n",
    "no final newline": OLLAMA.rstrip(),
    "indented": textwrap.indent(OLLAMA, "   "),
    "tab after a colon": OLLAMA.replace("route: ", "route:\t"),
    "anchors": OLLAMA.replace("OLLAMA_API_KEY", "*key").replace("*key", "&key OLLAMA_API_KEY", 1),
    "merge keys": MERGED,
    "quoted": OLLAMA.replace("true", '"True"').replace("131072", "'131072'").replace("llama3.2", "' llama3.2 '"),
    "spelled numbers": OLLAMA.replace("131072", "131_072").replace("4096", "4.096e3"),
    "trailing slash": OLLAMA.replace("/v1", "/v1/"),
    "empty sections": OLLAMA + "usage:\nnativeProvider: ~\ntariffs: {}\n",
    "json": json.dumps(yaml.safe_load(OLLAMA), indent="\t"),
}


@pytest.mark.parametrize("form", SAVED)
def test_reads_as_the_clean_one_does(load, form):
    clean, saved = (replace(load(text), origins={}, enabled_pin=None) for text in (OLLAMA, SAVED[form]))
    assert saved == clean


@pytest.mark.parametrize("name", ["3.10", "off", "no", "010", "1e3", "2024-01-02", "12:30", "模型"])
def test_names_keep_their_spelling(load, name):
    text = with_route(models=f"\n  - id: {name}".replace("\n", "\n      ")).replace(" p:", f" {name}:")
    assert load(text).routes[name].models[0].id == name


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("model:\n\tprovider: none\n", 2, "a tab is used for indentation"),
        ("model:\n\xa0\xa0provider: none\n", 2, "no-break space"),
        ("```yaml\ntrace: true\n```\n", 1, "code fence"),
        ("trace: true\n\n'trace': false\n", 3, "`trace` is repeated from line 1"),
        ("trace: true\n---\ntrace: false\n", 2, "a second document"),
        ("model: {provider: none\ntrace: true\n", 2, "starts on line 1"),
        ("model:\n  route: *nowhere\n", 2, "undefined alias"),
        ("model: &a {providers: *a}\n", 1, "an alias refers to itself"),
        pytest.param("a: " + "[" * 99 + "]" * 99, 1, "nested more than 64 deep", id="deep"),
        (b"trace: true\n# caf\xe9\n", 2, "not UTF-8"),
        ("trace: true\n".encode("utf-16"), 1, "not UTF-8"),
        ("# é\ntrace: \x01\n", 2, "control character"),
        ("- name: a-row\n", 1, "the config file must be a mapping of `key: value` lines, not an array"),
        ("model:\n  providers:\n    - p: {}\n", 2, "model.providers must be a mapping"),
        ("model:\n  route: !!js process.env.ROUTE\n", 2, "is not evaluated here"),
        ("model:\n  route: {{ route }}\n", 2, "a key must be plain text"),
        ("model:\n  baseURL: http://x\n", 2, "did you mean `baseUrl`?"),
        ("features:\n  enable: true\n", 2, "did you mean `enabled`?"),
        ("nativeProvider:\n  colour: red\n", 2, "its keys are socketPath, "),
        ("trace: maybe\n", 1, "trace must be true or false"),
        *(
            (f"nativeProvider:\n  requestTimeoutMs: {n}", 2, "whole number")
            for n in ("0", "-1", "1.5", "128.000", "8k")
        ),
        *((f"tariffs:\n  p:\n    m:\n      input: {n}", 4, "must be a price") for n in ("-1", "$2", "0,5", ".nan")),
        ("tariffs: {p: {m: {input: 0,27}}}", 1, "remove the comma"),
        *(
            (with_route(models=f"[{{id: m, contextWindow: {n}}}]"), 5, "remove the comma")
            for n in ("131,072", "1,000,000")
        ),
        ("tariffs:\n  g/m: {input: 1, output: 2}", 2, "nest the provider, then the model"),
        ("model:\n  apiKey: hunter2", 2, "put the key in keys.env"),
        ("tariffs: {p: {m: {inputs: 1}}}", 1, "did you mean `input`?"),
        ("tariffs:\n  p: {m: {}}\n  dsh-native:p: {m: {}}", 3, "already priced"),
        (with_route(models="{id: m}"), 5, "must be an array"),
        (with_route(models="[m]"), 5, "must be written `- id: MODEL`"),
        (with_route(models="[{name: M}]"), 5, "needs an id"),
        (with_route(models="[{id: m}, {id: m}]"), 5, "repeats the id"),
        (with_route(models="[{id: m, reasoningEfforts: {high: }}]"), 5, "only `off` may be empty"),
        (with_route().replace(" p:", " ' ':"), 3, "a key that is blank"),
        *((with_route(url=url), 4, "http:// or https://") for url in ("localhost:11434", "file:///x", "http://x:y")),
        (with_route(url="http://${HOST}/v1"), 4, "variables are not expanded"),
        (with_route(url="http://me:pw@x/v1"), 4, "user name or password"),
        (with_route(url="http://x/v1/chat/completions/"), 4, "must end before /chat/completions"),
        (with_route("apiKeyEnv: $MY_KEY"), 6, "bare name"),
        (with_route('headers: {X-A: "a\\r\\nX-B: b"}'), 6, "line break"),
        (with_route('headers: {"X-A: a\\r\\nX-B": b}'), 6, "a name that HTTP does not allow"),
        (with_route("headers: {X-A: }"), 6, "no value"),
        (with_route("headers: {X-A: é}"), 6, "ASCII"),
        (with_route("headers: {Content-Length: 0}"), 6, "set by the daemon"),
        (with_route("headers: {X-A: a, x-a: b}"), 6, "repeated"),
    ],
)
def test_a_mistake_gets_file_line_and_cause(bridge, load, text, line, cause):
    with pytest.raises(SettingsError, match=f"^{re.escape(str(bridge.config_file))}:{line}: .*{re.escape(cause)}"):
        load(text)


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u3000"])
def test_a_no_break_space_anywhere_is_harmless_or_named_on_its_line(bridge, load, space):
    text = OLLAMA.replace("ollama\n", "ollama # a note\n") + "      displayName: 'My Ollama' \n"
    clean, refused = load(text), 0
    for place in (found.start() for found in re.finditer(" ", text)):
        try:
            pasted = load(text[:place] + space + text[place + 1 :])
        except SettingsError as error:
            line = text.count("\n", 0, place) + 1
            assert str(error).startswith(f"{bridge.config_file}:{line}: this line has a no-break space")  # noqa: PT017
            refused += 1
        else:
            assert str(report.setting_rows(pasted)).replace(ascii(space)[1:-1], " ").replace("\\ ", " ") == str(
                report.setting_rows(clean)
            )
    assert refused == text.count(" ") - len(["in the comment", "in the comment", "in the name"])


def test_an_unknown_top_level_key_is_a_warning(load):
    settings = load("enabled: false\nfeature: {enabled: false}\n")
    assert settings.enabled
    assert settings.warnings[0].endswith(":1: enabled is ignored here; it belongs under `features`")
    assert settings.warnings[1].endswith(":2: the config file has an unknown key `feature`; did you mean `features`?")


@pytest.mark.parametrize("key", KEYS)
def test_a_key_in_place_of_its_name(load, key):
    for text in (with_route(f"apiKeyEnv: {key}"), f"model: {{apiKeyEnv: {key}}}"):
        with pytest.raises(SettingsError, match="not the key itself"):
            load(text)


@pytest.mark.parametrize(
    "name", ["hf_token", "GPT4O_API_KEY", "AZURE_OPENAI_EASTUS2_KEY", "myGatewayApiKey", "AZUREOPENAIGPT4OAPIKEY", "_K"]
)
def test_ordinary_variable_names_are_not_taken_for_keys(load, name):
    assert load(with_route(f"apiKeyEnv: {name}")).routes["p"].api_key_env == name


@pytest.mark.parametrize("key", [VENDOR_KEYS[0], *KEYS[-3:]])
def test_a_key_pasted_over_any_word_is_never_shown(bridge, cli, key):
    text = OLLAMA + "      headers: {X-Team: blue}\n      displayName: Local\ntariffs: {ollama: {m: {input: 1}}}\n"
    for word in re.finditer(r"[\w.-]+", text):
        bridge.config_file.write_text(text[: word.start()] + key + text[word.end() :])
        assert SECRET_PART not in cli("config").output, word


@hypothesis_settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(OLLAMA)), st.integers(0, 12), st.text(":-[]{}&*!|>'\"#%@\t\r\n \x85é0~<?", max_size=4))
def test_any_typo_is_read_or_located(bridge, load, position, removed, typed):
    try:
        outcome = report.setting_rows(load(OLLAMA[:position] + typed + OLLAMA[position + removed :]))
    except SettingsError as error:
        outcome = re.match(rf"{bridge.config_file}:\d+: \S", str(error))
    assert outcome
