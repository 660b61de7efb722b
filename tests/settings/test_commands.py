import json
import re

import pytest

from provider_bridge import columns
from provider_bridge.settings.load import load_settings
from tests.settings.samples import OLLAMA, with_route


def test_config_says_where_each_setting_came_from(bridge, cli, environ):
    bridge.set_keys(OLLAMA_API_KEY="from-file").config_file.write_text(OLLAMA)
    environ.update(LIBRE_CORDIS_BASE_URL="http://127.0.0.1:9", OLLAMA_API_KEY="from-shell")
    shown = json.loads(cli("config", "--json", "--socket", "/s/llm.sock").stdout)
    rows = {row["name"]: (row["value"], row["origin"]) for row in shown["settings"] + shown["keys"]}
    assert rows["nativeProvider.socketPath"] == ("/s/llm.sock", "--socket")
    assert rows["model.providers.ollama.baseURL"] == ("http://127.0.0.1:9", "LIBRE_CORDIS_BASE_URL")
    assert rows["model.route"] == ("ollama", f"{bridge.config_file}:4")
    assert rows["usage.enabled"] == (True, "default")
    assert rows["OLLAMA_API_KEY"] == ("***", f"{bridge.keys_file}:1, over a different value in the environment")
    assert re.search(r"(?m)^model.route: ollama +# line 4$", cli("config").stdout)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_config_masks_secrets_and_shows_problems(bridge, cli, form):
    route = with_route("apiKeyEnv: K\nheaders: {X-Team: hunter2}", url="http://127.0.0.1:9/v1/?key=hunter2")
    bridge.set_keys(K="hunter2").config_file.write_text(route + "    q: {api: other}\nenabled: true\n")
    shown = cli("config", *form).output
    assert "hunter2" not in shown
    for part in ("http://127.0.0.1:9/v1?***", "X-Team", "through DSH", "belongs under `features`"):
        assert part in shown


def test_config_lines_up_origins_after_wide_characters(bridge, cli):
    bridge.config_file.write_text(with_route("displayName: 深度求索"))
    lines = [line for line in cli("config").stdout.splitlines() if re.match(r"  (displayName|api):", line)]
    assert [columns.width(line.partition("#")[0]) for line in lines] == [66, 66]


def test_a_mistake_is_one_line_and_status_78(bridge, cli):
    bridge.config_file.write_text("trace: [true]")
    result = cli("config")
    assert (result.exit_code, result.output) == (
        78,
        f"Error: {bridge.config_file}:1: trace must be a single value, not an array\n",
    )


@pytest.mark.parametrize("kind", ["ollama", "gateway", "deepseek"])
def test_init_writes_a_starter_that_loads(bridge, cli, load, kind):
    assert cli("init", kind).exit_code == 0
    text = bridge.config_file.read_text()
    uncommented = re.sub(r"(?m)^( *)# (?=models?:|tariffs:|currency:|budgets:|  )", r"\1", text)
    for settings in (load(text), load(uncommented)):
        assert (list(settings.routes), settings.warnings, settings.enabled_pin) == ([kind], (), None)
    assert settings.tariffs
    assert settings.model_provider == "libre-webui"  # any other value stops Libre WebUI when it shares the file
    assert bridge.keys_file.exists() == (kind != "ollama")
    assert "Warning" not in cli("config").output


@pytest.mark.parametrize("url", ["", "http://127.0.0.1:9/gateway"])
def test_the_deepseek_starter_is_the_official_route(bridge, cli, load, environ, url):
    environ["DEEPSEEK_BASE_URL"] = url
    cli("init", "deepseek")
    written, official = (
        load(text).routes["deepseek"] for text in (bridge.config_file.read_text(), "model: {provider: deepseek}")
    )
    assert written == official


def test_init_overwrites_nothing(bridge, cli):
    bridge.set_keys(MINE="key")
    assert "DEEPSEEK_API_KEY=..." in cli("init", "deepseek").output
    written = bridge.config_file.read_text()
    again = cli("init", "ollama")
    assert again.exit_code == 1
    assert "already exists" in again.output
    assert (bridge.config_file.read_text(), bridge.keys_file.read_text()) == (written, "MINE=key\n")


def test_init_takes_the_common_options(bridge, cli):
    config = bridge.home / "new/folder/mine.yml"
    cli("init", "gateway", "--config", config, "--socket", "/run/a: #b/llm.sock")
    assert load_settings(str(config), None).socket_path == "/run/a: #b/llm.sock"
    assert list(config.parent.iterdir()) == [config]


def test_the_switch_works_with_no_daemon(bridge, cli):
    for command, enabled in (("disable", False), ("disable", False), ("enable", True), ("enable", True)):
        assert "No daemon is running" in cli(command).output
        assert load_settings(None, None).enabled == enabled
    assert bridge.state.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("command", ["enable", "disable"])
def test_a_pin_is_named(bridge, cli, environ, command):
    bridge.config_file.write_text("\nfeatures: {enabled: true}")
    assert f"pinned to true by {bridge.config_file}:2" in cli(command).stderr
    environ["LIBRE_CORDIS_ENABLED"] = "off"
    result = cli(command)
    assert result.exit_code == 78
    assert "pinned to false by LIBRE_CORDIS_ENABLED" in result.stderr
    assert not bridge.state.exists()


@pytest.mark.parametrize("model", ["TheBloke/OpenHermes2Mistral7BGGUF", "hf.co/TheBloke/Mixtral8x7BInstructv01:Q4"])
def test_config_shows_model_ids_that_run_on(bridge, cli, model):
    route = with_route(models=f"[{{id: '{model}'}}]")
    bridge.config_file.write_text(f"{route}  model: {model}\ntariffs: {{p: {{'{model}': {{input: 1}}}}}}")
    assert cli("config").output.count(model) == 3


def test_config_warns_of_a_socket_path_that_cannot_be_used(bridge, cli):
    bridge.config_file.write_text("nativeProvider: {socketPath: $HOME/run/llm.sock}")
    assert f"Use {bridge.home}/run/llm.sock." in cli("config").stderr
