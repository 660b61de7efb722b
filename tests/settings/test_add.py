"""`add` and `remove`, against endpoints on loopback."""

import json
import os
import pty
import shlex
import subprocess
import termios

import pytest
from click.testing import CliRunner

from provider_bridge import apis
from provider_bridge.cli import main
from provider_bridge.settings import presets
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.load import load_settings
from tests.settings.samples import OLLAMA, with_route
from tests.support.bridge import COMMAND, ROOT, eventually, route
from tests.support.endpoint import Endpoint

KEY = "made-up-key-0001"
PRESETS = dict(presets.PRESETS)


@pytest.fixture(autouse=True)
def loopback_presets(endpoint, monkeypatch):
    """Every preset points at `endpoint`, and the hosted ones still count as hosted."""
    hosted = {preset.key_name for preset in PRESETS.values() if preset.is_hosted}
    monkeypatch.setattr(presets.Preset, "is_hosted", property(lambda preset: preset.key_name in hosted))
    for name, preset in PRESETS.items():
        monkeypatch.setitem(presets.PRESETS, name, preset._replace(url=endpoint.url))


def add(*arguments, key=KEY):
    return CliRunner().invoke(main, ["add", *map(str, arguments)], input=f"{key}\n", catch_exceptions=False)


def files(bridge):
    return {path.name: path.read_bytes() for path in bridge.config_file.parent.iterdir()}


def keys_sent(endpoint):
    return {exchange.headers.get("authorization") for exchange in endpoint.requests}


def test_from_nothing_to_an_answer(bridge, endpoint, cli):
    added = add("Groq")
    assert (added.exit_code, KEY in added.output, "  groq/found\n" in added.stdout) == (0, False, True)
    start, attempt = added.stdout.splitlines()[-2:]
    assert start == "Start the daemon: provider-bridge serve"
    assert (Keys().get("GROQ_API_KEY"), bridge.keys_file.stat().st_mode & 0o777) == (KEY, 0o600)
    assert KEY not in bridge.config_file.read_text()
    bridge.start()
    assert cli(*shlex.split(attempt)[2:]).stdout == " word word word\n"
    assert keys_sent(endpoint) == {f"Bearer {KEY}"}


def test_with_no_name_it_lists_the_names():
    assert (add().exit_code, "openrouter" in add().output) == (2, True)


def test_a_running_daemon_follows_at_once(served, endpoint, cli):
    before = served.config_file.read_text()
    assert "Start the daemon" not in add("vllm", key="not read").output
    assert served.model_ids() == ["p/m", "vllm/m", "vllm/found"]
    assert cli("remove", "vllm").exit_code == 0
    assert (served.model_ids(), served.config_file.read_text(), keys_sent(endpoint)) == (["p/m"], before, {None})


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_served(endpoint, name):
    preset = PRESETS[name]
    if preset.api not in apis.APIS:
        pytest.skip("its API is not served yet")
    listing = {"data": [{"id": "m", "display_name": "M"}], "has_more": False, "models": [{"name": "m", "model": "m"}]}
    endpoint.respond = lambda exchange: exchange.reply(200, listing)
    added = add(name)
    assert f"  {name}/m\n" in added.stdout, added.output
    settings = load_settings(None, None)
    key_name = preset.key_name if preset.url.startswith("https:") else None
    assert (settings.routes[name].api, settings.routes[name].api_key_env, settings.warnings) == (
        preset.api,
        key_name,
        (),
    )
    assert name in main.commands["add"].help
    assert (
        f"| `{name}` | `{preset.url}` | `{preset.api}` | `{preset.key_name}`" in (ROOT / "docs/commands.md").read_text()
    )


SAVED = {
    "comments": "# réglages\n" + OLLAMA.replace("\n", "  # note\n") + "\n# prices\ntariffs: {}\n",
    "windows": "\ufeff" + OLLAMA.replace("\n", "\r\n"),
    "json": json.dumps({"model": {"providers": {"p": route("http://127.0.0.1:9")}}}, indent=1),
    "empty braces": "model:\n  providers: {}  # none yet\n",
    "no providers": "model:\n  route: mine  # in DSH\ntrace: true\n",
    "a comment for a value": "model:\n  providers:  # none yet\ntrace: true\n",
    "only comments": "# to do\n",
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("key", [KEY, "a#b'c\\d$e\"f"])
def test_remove_undoes_add_to_the_byte(bridge, cli, form, key):
    bridge.set_keys(MINE="mine # keep").config_file.write_bytes(SAVED[form].encode())
    before = files(bridge)
    assert add("deepseek", key=key).exit_code == 0
    assert (Keys().get("DEEPSEEK_API_KEY"), bridge.config_file.read_text().count("#")) == (key, SAVED[form].count("#"))
    assert load_settings(None, None).routes["deepseek"].compat.thinking_format == "deepseek"
    assert cli("remove", "deepseek").exit_code == 0
    assert files(bridge) == before


def test_remove_leaves_a_key_that_is_not_its_own(bridge, cli):
    bridge.set_keys(K="mine").config_file.write_text(with_route("apiKeyEnv: K") + "  route: p\n")
    removed = cli("remove", "p")
    assert ("Left K" in removed.stdout, "model.route still names p" in removed.stderr) == (True, True)
    assert (Keys().get("K"), load_settings(None, None).routes) == ("mine", {})
    assert "has no provider p" in cli("remove", "p").stderr


@pytest.mark.parametrize(
    ("arguments", "key", "status", "cause"),
    [
        (["groq"], KEY, 401, "did not accept the API key"),
        (["vllm"], "", 401, "--ask-key"),
        (["groq"], KEY, 404, "name them with --model"),
        (["groq"], "", 200, "No key was given"),
        (["groq"], f"GROQ_API_KEY={KEY}", 200, "only the key itself"),
        (["groq"], f"Bearer {KEY}", 200, "only the key itself"),
        (["groq", KEY], "", 200, "other users can see arguments"),
        (["grok"], KEY, 200, "grok needs --url"),
        (["a/b", "--url", "http://127.0.0.1:9"], KEY, 200, "NAME is a short name"),
        (["mine", "--url", "127.0.0.1:9"], KEY, 200, "http:// or https://"),
        (["groq", "--api", "grpc"], KEY, 200, "--api must be one of"),
        (["ollama"], KEY, 200, "already has ollama"),
    ],
)
def test_a_failure_names_its_cause_and_changes_nothing(bridge, endpoint, arguments, key, status, cause):
    endpoint.respond = lambda exchange: exchange.reply(status, {"data": [], "error": f"you sent {exchange.headers}"})
    bridge.set_keys(MINE="mine").config_file.write_text(OLLAMA)
    before = files(bridge)
    failed = add(*arguments, key=key)
    assert (bool(failed.exit_code), files(bridge), KEY in failed.output) == (True, before, False)
    assert cause in failed.stderr


def test_a_config_file_that_cannot_be_written_takes_the_key_back(bridge):
    (bridge.home / "file").touch()
    failed = add("groq", "--config", bridge.home / "file/cordis.config.yml")
    assert ("cannot be written" in failed.stderr, files(bridge)) == (True, {})


def test_an_edit_made_in_the_meantime_is_not_lost(bridge, endpoint):
    def respond(exchange):
        bridge.config_file.write_text("trace: true\n")
        return exchange.reply(200, {"data": []})

    endpoint.respond = respond
    assert "in the meantime" in add("groq").stderr
    assert files(bridge) == {bridge.config_file.name: b"trace: true\n"}


def test_a_vendors_key_in_the_environment_goes_to_that_vendor_alone(bridge, endpoint, environ):
    environ.update(GROQ_API_KEY=KEY, MINE_API_KEY=KEY, XAI_API_KEY=KEY, XAI_BASE_URL="http://127.0.0.1:9")
    with Endpoint() as other:
        assert add("mine", "--url", other.url, key="").exit_code == 0
        assert add("groq", "--url", other.url, "--config", bridge.home / "other.yml", key="").exit_code == 0
        assert keys_sent(other) == {None}
    assert "No key was given" in add("xai", key="").stderr
    assert not endpoint.requests
    assert "Using your GROQ_API_KEY" in add("groq", key="").stderr
    assert keys_sent(endpoint) == {f"Bearer {KEY}"}


@pytest.mark.parametrize("saved", [{}, {"GROQ_API_KEY": "a-gateways-key"}])
def test_a_variable_that_another_host_uses_is_neither_sent_nor_replaced(bridge, endpoint, saved):
    bridge.set_keys(**saved).config_file.write_text(with_route("apiKeyEnv: GROQ_API_KEY"))
    assert "No key was given" in add("groq", key="").stderr
    assert "GROQ_2_API_KEY" in add("groq").stdout
    assert (Keys().get("GROQ_API_KEY"), keys_sent(endpoint)) == (saved.get("GROQ_API_KEY"), {f"Bearer {KEY}"})


def test_a_proxys_key_is_not_saved_under_the_vendors_variable():
    with Endpoint() as proxy:
        assert "GROQ_2_API_KEY" in add("groq", "--url", proxy.url).stdout


@pytest.mark.parametrize("setting", ["apiKeyEnv: OPENAI_API_KEY", "baseUrl: 'http://127.0.0.1:9'", "provider: none"])
def test_settings_that_would_change_the_new_route(bridge, endpoint, setting):
    bridge.set_keys(OPENAI_API_KEY=KEY).config_file.write_text(f"model: {{route: vllm, {setting}}}")
    assert f"model.{setting.partition(':')[0]}" in add("vllm").stderr
    assert not endpoint.requests


def test_a_url_that_lacks_v1_and_one_with_no_list(endpoint):
    endpoint.respond = lambda exchange: exchange.reply(200 if exchange.target == "/v1/models" else 404, {"data": []})
    assert "models --refresh" in add("short", "--url", endpoint.url.removesuffix("/v1")).stdout
    assert "-m listless/a" in add("listless", "--url", f"{endpoint.url}/x", "--model", "a").stdout
    short, listless = load_settings(None, None).routes.values()
    assert (short.base_url, listless.discover, listless.models[0].id) == (endpoint.url, False, "a")


def test_a_terminal_does_not_echo_the_key(bridge, endpoint):
    ours, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = [*COMMAND, "add", "mine", "--url", endpoint.url]
    with subprocess.Popen(command, env=bridge.env, start_new_session=True, **streams):
        shown = b""
        while b"none):" not in shown:
            shown += os.read(ours, 4096)
        eventually(lambda: not termios.tcgetattr(terminal)[3] & termios.ECHO)  # click 8.2 prompts first
        os.write(ours, f"{KEY}\n".encode())
        while b"Try: " not in shown:
            shown += os.read(ours, 4096)
    assert (KEY.encode() in shown, Keys().get("MINE_API_KEY")) == (False, KEY)
