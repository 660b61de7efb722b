import subprocess
import sys

import pytest

from provider_bridge.errors import SettingsError
from provider_bridge.settings.load import load_settings, locate_socket
from tests.settings.samples import OLLAMA

SOCKET = "nativeProvider:\n  # ours\n\n  socketPath: /from/config.sock\n"


def test_which_config_file_is_read(bridge, environ):
    def write(name):
        path = bridge.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")
        return path

    assert load_settings(None, None).config_file is None
    environ["XDG_CONFIG_HOME"] = str(bridge.home / "xdg")
    for variable, value, name in [
        ("XDG_CONFIG_HOME", "xdg", "xdg/provider-bridge/cordis.config.yml"),
        ("LIBRE_CORDIS_CONFIG", "host/cordis.patch.yml", "host/cordis.config.yml"),
        ("LIBRE_CORDIS_SETTINGS", "named.yml", "named.yml"),
    ]:
        environ[variable] = str(bridge.home / value)
        assert write(name) == load_settings(None, None).config_file
    assert write("option.yml") == load_settings("~/option.yml", None).config_file


def test_the_working_directory_is_never_searched(bridge, environ, monkeypatch):
    checkout = bridge.home / "checkout"
    (checkout / "provider-bridge").mkdir(parents=True)
    for name in ("cordis.config.yml", "provider-bridge/cordis.config.yml"):
        (checkout / name).write_text(OLLAMA)
    monkeypatch.chdir(checkout)
    environ.update(XDG_CONFIG_HOME=".", LIBRE_CORDIS_CONFIG="", LIBRE_CORDIS_SETTINGS="")
    assert load_settings(None, None).config_file is None


@pytest.mark.parametrize("source", ["--config", "LIBRE_CORDIS_SETTINGS", "LIBRE_CORDIS_CONFIG"])
def test_a_named_config_file_must_exist(bridge, environ, source):
    environ[source] = missing = str(bridge.home / "missing.yml")
    with pytest.raises(SettingsError, match=f"no such file, though {source}"):
        load_settings(missing if source == "--config" else None, None)


def test_a_directory_or_dangling_link_is_no_config_file(bridge):
    with pytest.raises(SettingsError, match="cannot be read: Is a directory"):
        load_settings(str(bridge.home), None)
    bridge.config_file.symlink_to("gone.yml")
    with pytest.raises(SettingsError, match="cannot be read"):
        load_settings(None, None)


@pytest.mark.parametrize("find", [locate_socket, lambda *options: load_settings(*options).socket_path])
def test_socket(bridge, environ, find):
    assert find(None, None) == bridge.socket
    environ["DSH_HOME"] = "/dsh"
    assert find(None, None) == "/dsh/lwui-provider/llm.sock"
    bridge.config_file.write_text(SOCKET)
    assert find(None, None) == "/from/config.sock"
    environ["LIBRE_DSH_PROVIDER_SOCKET"] = "~/variable.sock"
    assert find(None, None) == f"{bridge.home}/variable.sock"
    assert find(None, "as/../given") == "as/../given"
    with pytest.raises(SettingsError, match="--socket is empty"):
        find(None, "")


def test_an_empty_variable_turns_the_connection_off(load, environ):
    environ["LIBRE_DSH_PROVIDER_SOCKET"] = ""
    assert load(SOCKET).socket_path is None
    with pytest.raises(SettingsError, match="turned off"):
        locate_socket(None, None)


def test_a_client_finds_the_running_daemon_while_the_config_file_is_broken(bridge):
    socket = str(bridge.home / "elsewhere/llm.sock")
    bridge.configure(nativeProvider={"socketPath": socket}).start()
    for broken in (b"model: [\n", b"model:\n\tx: 1\n", b"# caf\xe9\n", SOCKET.encode() * 2):
        bridge.config_file.write_bytes(broken)
        assert locate_socket(None, None) == socket
    bridge.stop()
    with pytest.raises(SettingsError, match=r"cordis.config.yml:\d"):
        locate_socket(None, None)


def test_a_client_that_is_given_the_socket_imports_little(bridge):
    bridge.config_file.write_text(SOCKET)
    script = "import sys, provider_bridge.settings.load as load; load.locate_socket(None, '/s'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"yaml", "trio", "dotenv", "difflib"} & set(modules)


@pytest.mark.parametrize(("words", "meaning"), [("1 true YES On", True), ("0 False no off", False)])
def test_boolean_variables(load, environ, words, meaning):
    for word in words.split():
        environ.update(LIBRE_CORDIS_ENABLED=word, LIBRE_CORDIS_TRACE=word)
        settings = load(f"features: {{enabled: {not meaning}}}\ntrace: {not meaning}")
        assert (settings.enabled, settings.trace, settings.enabled_pin) == (meaning, meaning, "LIBRE_CORDIS_ENABLED")


def test_another_word_leaves_the_config_file_in_charge(load, environ):
    environ["LIBRE_CORDIS_ENABLED"] = "maybe"
    settings = load("features: {enabled: false}")
    assert not settings.enabled
    assert "LIBRE_CORDIS_ENABLED is ignored" in settings.warnings[0]


def test_model_variables(load, environ):
    environ.update(
        LIBRE_CORDIS_MODEL_PROVIDER="deepseek",
        LIBRE_CORDIS_MODEL_ROUTE="official",
        LIBRE_CORDIS_MODEL="next",
        LIBRE_CORDIS_BASE_URL="http://127.0.0.1:9/",
        LIBRE_CORDIS_API_KEY_ENV="OTHER_KEY",
    )
    ollama, official = load(OLLAMA).routes.values()
    assert (ollama.base_url, ollama.api_key_env) == ("http://127.0.0.1:11434/v1", "OLLAMA_API_KEY")
    assert (official.id, official.base_url, official.api_key_env) == ("official", "http://127.0.0.1:9", "OTHER_KEY")
    assert official.models[-1].id == "next"


def test_a_wrong_variable_is_named(load, environ):
    environ["LIBRE_CORDIS_MODEL_PROVIDER"] = "openai"
    with pytest.raises(SettingsError, match=r"^LIBRE_CORDIS_MODEL_PROVIDER: model.provider must be one of"):
        load("")


def test_limits(load):
    settings = load("nativeProvider: {maxConcurrentRequests: 3, requestTimeoutMs: 1500}\nusage: {enabled: false}")
    assert (settings.max_concurrent, settings.request_timeout, settings.usage_enabled) == (3, 1.5, False)
