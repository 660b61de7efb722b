import os
from unittest import mock

import pytest

from provider_bridge.service.bundle import bundle_folder
from tests.host.samples import BRIDGE_ROW, COMPOSITION, SETTINGS
from tests.support.bridge import route

ROUTE = ("--route", "my gateway/org/llama3.2:1b")
ADAPTER = (*ROUTE, "--adapter")
DEFAULTS = "  config:\n    defaultProvider: dsh-native\n    defaultModel: native:my%20gateway:org%2Fllama3.2%3A1b\n"


def adapter_row(socket):
    return f"- id: dsh-native\n  name: file://{bundle_folder(socket)}/adapter.js\n  config:\n    socketPath: {socket}\n"


def snapshot(folder):
    return {file.name: (file.read_bytes(), file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_sets_the_socket_and_says_what_is_left(bridge, cli, host):
    result = cli("host", "connect", host.parent)
    assert result.exit_code == 0
    assert (host / "cordis.config.yml").read_text() == f"{SETTINGS}\nnativeProvider:\n  socketPath: {bridge.socket}\n"
    assert (host / "cordis.patch.yml").read_text() == COMPOSITION
    assert f"+ nativeProvider.socketPath: {bridge.socket}" in result.stdout
    assert "Cordis Engine" in result.stdout
    assert "No daemon is listening" in result.stderr


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_adds_the_adapter_and_keeps_every_other_character(bridge, cli, host, start, newline):
    (host / "cordis.patch.yml").write_text(start + COMPOSITION, newline=newline)
    assert cli("host", "connect", host, *ADAPTER).exit_code == 0
    wanted = start + COMPOSITION.replace(BRIDGE_ROW, BRIDGE_ROW + DEFAULTS) + "\n" + adapter_row(bridge.socket)
    assert (host / "cordis.patch.yml").read_bytes().decode() == wanted.replace("\n", newline)
    assert bundle_folder(bridge.socket).is_dir()

    before = snapshot(host)
    assert cli("host", "connect", host, *ADAPTER).stdout.count("needs no change") == 2
    assert snapshot(host) == before


def test_another_socket_and_model_update_the_rows_in_place(bridge, cli, host):
    cli("host", "connect", host, "--route", "old/model", "--adapter", "--socket", bridge.home / "old/llm.sock")
    shown = cli("host", "connect", host, *ADAPTER).stdout
    assert "- libre-webui-bridge.config.defaultModel: native:old:model" in shown
    wanted = COMPOSITION.replace(BRIDGE_ROW, BRIDGE_ROW + DEFAULTS) + "\n" + adapter_row(bridge.socket)
    assert (host / "cordis.patch.yml").read_text().replace("'", "") == wanted.replace("'", "")


def test_a_route_sets_only_the_default_model(bridge, cli, host):
    assert "Chat lists no" not in cli("host", "connect", host, *ROUTE).stderr
    only_model = DEFAULTS.replace("    defaultProvider: dsh-native\n", "")
    assert (host / "cordis.patch.yml").read_text() == COMPOSITION.replace(BRIDGE_ROW, BRIDGE_ROW + only_model)
    assert not bridge.state.exists()
    assert cli("host", "check", host).stdout.startswith("No fault")


def test_a_host_on_the_adapter_is_named_and_a_route_gives_it_chat_back(cli, host):
    assert "Chat lists no DSH models" in cli("host", "connect", host, *ADAPTER).stderr
    before = (host / "cordis.patch.yml").read_text()
    assert "Chat lists no DSH models" in cli("host", "connect", host).stderr
    assert cli("host", "check", host).exit_code == 1

    assert "Chat lists no" not in cli("host", "connect", host, *ROUTE).stderr
    assert (host / "cordis.patch.yml").read_text() == before.replace("Provider: dsh-native", "Provider: libre-webui")
    checked = cli("host", "check", host)
    assert (checked.exit_code, "it can be removed" in checked.stdout) == (0, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (BRIDGE_ROW, BRIDGE_ROW + "  config: {defaultProvider: theirs}\n", "another defaultProvider"),
        ("id: libre-webui-llm-adapter", "id: other", "no row with `id: libre-webui-llm-adapter`"),
    ],
)
def test_no_default_model_is_set_on_a_route_that_cannot_serve_it(cli, host, old, new, cause):
    (host / "cordis.patch.yml").write_text(text := COMPOSITION.replace(old, new))
    result = cli("host", "connect", host, *ROUTE)
    assert (result.exit_code, cause in result.stdout, (host / "cordis.patch.yml").read_text()) == (1, True, text)


def test_a_dry_run_writes_nothing(bridge, cli, host):
    before = snapshot(host)
    assert cli("host", "connect", host, *ADAPTER, "--dry-run").stdout.count("Would change") == 2
    assert snapshot(host) == before
    assert not bridge.state.exists()


def test_a_link_and_a_mode_are_kept(bridge, cli, host):
    real = (host / "cordis.config.yml").rename(bridge.home / "real.yml")
    real.chmod(0o640)
    (host / "cordis.config.yml").symlink_to(real)
    cli("host", "connect", host)
    assert bridge.socket in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_failed_write_leaves_the_folder_as_it_was(cli, host):
    before = snapshot(host)
    with mock.patch("os.fsync", side_effect=OSError(28, os.strerror(28))):
        result = cli("host", "connect", host)
    assert (result.exit_code, snapshot(host)) == (1, before)
    assert "No space left" in result.stdout
    assert "    nativeProvider:\n      socketPath: " in result.stdout


def test_a_new_host_gets_a_config_file(bridge, cli):
    (folder := bridge.home / "new").mkdir()
    assert "Copy its cordis.patch.example.yml" in cli("host", "connect", folder).stdout
    assert (folder / "cordis.config.yml").read_text() == f"nativeProvider:\n  socketPath: {bridge.socket}\n"


def test_a_secret_beside_the_change_is_not_shown(cli, host):
    (host / "cordis.config.yml").write_text("{model: {providers: {p: {headers: {X-Key: hunter2}}}}}")
    result = cli("host", "connect", host)
    assert result.exit_code == 0
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("bridge_row", "cause"),
    [
        ("", "no row with `id: libre-webui-bridge`"),
        (BRIDGE_ROW * 2, "2 rows"),
        (BRIDGE_ROW + "  disabled: true\n", "row is disabled"),
        (BRIDGE_ROW + "  config: !!js makeConfig()\n", "!!js"),
        (BRIDGE_ROW + "  config: {defaultModel: !!js process.env.MODEL}\n", "expression"),
        (BRIDGE_ROW + "  config: &shared {a: 1}\n- {name: other, config: *shared}\n", "anchor"),
        (BRIDGE_ROW + "- {id: dsh-native, name: their-package}\n", "something other than our adapter"),
        (BRIDGE_ROW + "\tconfig: {}\n", "a tab"),
    ],
)
def test_prints_the_lines_where_it_cannot_edit_safely(bridge, cli, host, bridge_row, cause):
    text = COMPOSITION.replace(BRIDGE_ROW, bridge_row)
    (host / "cordis.patch.yml").write_text(text)
    result = cli("host", "connect", host, *ADAPTER)
    assert (result.exit_code, (host / "cordis.patch.yml").read_text()) == (1, text)
    assert cause in result.stdout
    for line in (adapter_row(bridge.socket) + DEFAULTS).splitlines():
        assert f"    {line}\n" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--route", "llama3.2"], "provider/model"),
        (["--adapter"], "needs --route"),
        (["--socket", "llm.sock"], "must be absolute"),
    ],
)
def test_bad_options_change_nothing(cli, host, arguments, cause):
    before = snapshot(host)
    assert cause in cli("host", "connect", host, *arguments).stderr
    assert snapshot(host) == before


def test_a_mistyped_directory(cli, host):
    assert "is not a directory" in cli("host", "connect", host / "nowhere").stderr


def test_warns_of_a_model_that_the_daemon_does_not_serve(served, cli, host):
    assert "does not serve p/typo" in cli("host", "connect", host, "--route", "p/typo").stderr
    assert cli("host", "connect", host, "--route", "p/m").stderr == ""


def test_a_directory_with_no_sign_of_a_host_gets_a_warning(bridge, cli):
    (folder := bridge.home / "Downloads").mkdir()
    assert "Would create" in cli("host", "connect", folder, "--dry-run").stdout
    result = cli("host", "connect", folder)
    assert result.stdout.startswith(f"Created {folder}/cordis.config.yml:")
    assert "no sign of Libre WebUI" in result.stderr


def test_a_checkout_with_no_config_files_yet_gets_one_in_its_backend(bridge, cli):
    (backend := bridge.home / "checkout/backend").mkdir(parents=True)
    assert "no sign" not in cli("host", "connect", backend.parent).stderr
    assert list(backend.parent.rglob("*.yml")) == [backend / "cordis.config.yml"]


def test_a_provider_with_a_slash_is_found_in_the_catalog(bridge, endpoint, cli, host):
    bridge.configure({"a/b": route(endpoint.url)}).start()
    assert cli("host", "connect", host, "--route", "a/b/m").stderr == ""
    assert "native:a%2Fb:m" in (host / "cordis.patch.yml").read_text()
