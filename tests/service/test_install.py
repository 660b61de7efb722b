import os
import re
from pathlib import Path

import pytest
import yaml

from provider_bridge import BlockingClient, __version__
from provider_bridge.service.bundle import PACKAGE
from tests.service.support import ORIGINAL, Release, shell, succeeds
from tests.support.bridge import eventually, route
from tests.support.dsh import DEEPSEEK, FLASH

SECRET = 'made-up-$ecret\\n"0123456789'


def files(bridge):
    return {path: path.read_bytes() for path in bridge.home.rglob("*") if path.is_file() and not path.is_symlink()}


def advised(output, beginning):
    """The one command in the output that begins so."""
    (command,) = [line.strip() for line in output.splitlines() if line.strip().startswith(beginning)]
    return command


def manifest(dsh, profile="web"):
    return (dsh.home / "profiles" / profile / "package.json").read_text()


def test_from_nothing_to_a_call_through_dsh_and_back_to_nothing(bridge, manager, dsh):
    output = succeeds(bridge.run("install"))
    assert manager.verbs == ["daemon-reload", "enable", "restart"]
    setting = re.search(r" *nativeProvider:\n.*", output)[0]
    assert yaml.safe_load(setting) == {"nativeProvider": {"socketPath": bridge.socket}}
    assert advised(output, "dsh --profile") == "dsh --profile web"

    dsh.start()
    eventually(lambda: f"{DEEPSEEK}/{FLASH}" in bridge.model_ids(), 60)
    assert bridge.run("ask", "-m", f"{DEEPSEEK}/{FLASH}", "tokens=2").stdout == " word word\n"
    assert f"Attached: bundle {__version__}" in succeeds(bridge.run("doctor"))

    again = succeeds(bridge.run("install"))
    assert manager.verbs == ["daemon-reload", "enable", "restart"]
    assert "Run:" not in again
    assert "restart DSH" not in again

    bridge.configure(trace=False).set_keys(P_KEY="kept")
    assert "Would run: dsh plugin" in succeeds(bridge.run("uninstall", "--dry-run"))
    assert bridge.client.health().ready
    succeeds(bridge.run("uninstall"))
    assert PACKAGE not in manifest(dsh)
    assert not any(map(os.path.lexists, (manager.unit_file, manager.link, bridge.socket)))
    assert bridge.config_file.exists()
    assert "kept" in bridge.keys_file.read_text()
    assert FLASH in succeeds(bridge.run("usage", "--json"))
    assert "No service is installed" in succeeds(bridge.run("uninstall"))


def test_a_second_install_is_the_upgrade(bridge, manager, dsh):
    release = Release(bridge)
    succeeds(release.run("install", "--profile", "headless"))
    release.replace("__init__.py", f'"{__version__}"', '"99.0"')
    release.replace("bundle_template/package.json", f'"{__version__}"', '"99.0"')

    output = succeeds(release.run("install"))
    assert bridge.client.health().version == "99.0"
    assert '"99.0"' in (dsh.home / "profiles/headless/node_modules" / PACKAGE / "package.json").read_text()
    assert advised(output, "dsh --profile") == "dsh --profile headless"
    assert not (dsh.home / "profiles/web").exists()


def test_a_dry_run_changes_nothing(bridge, manager, dsh):
    before = files(bridge)
    output = succeeds(bridge.run("install", "--dry-run"))
    assert files(bridge) == before
    assert manager.verbs == []
    for step in ("write the bundle", "run: dsh plugin --profile web add", "run: systemctl --user restart"):
        assert f"Would {step}" in output


def test_an_upgrade_keeps_the_options_until_others_are_given(bridge, manager, endpoint):
    bridge.config_file = bridge.home / "shared.yml"
    bridge.configure({"p": route(endpoint.url)})
    elsewhere = f"{bridge.home}/run/llm.sock"
    succeeds(bridge.run("install", "--config", "shared.yml", "--socket", elsewhere))
    assert "Keeping the service's options" in succeeds(bridge.run("install"))
    assert BlockingClient(elsewhere).health().ready
    assert "options of its own" in succeeds(bridge.run("doctor"))

    moved = succeeds(bridge.run("install", "--socket", bridge.socket))
    assert elsewhere in advised(moved, "- ExecStart")
    assert bridge.model_ids() == ["p/m"]
    assert not os.path.exists(elsewhere)


def test_with_neither_dsh_nor_systemd_it_says_what_to_run(bridge, dsh, programs):
    (programs / "dsh").rename(bridge.home / "dsh")
    output = succeeds(bridge.run("install"))
    assert advised(output, "provider-bridge serve")
    assert not (bridge.home / ".config/systemd").exists()

    shell(bridge, "./" + advised(output, "dsh plugin"))
    assert PACKAGE in manifest(dsh)
    shell(bridge, "./" + advised(succeeds(bridge.run("uninstall")), "dsh plugin"))
    assert PACKAGE not in manifest(dsh)


def test_with_no_user_manager_the_unit_is_still_written_and_removed(bridge, manager):
    manager.answers = False
    output = succeeds(bridge.run("install"))
    assert advised(output, "provider-bridge serve")
    assert advised(output, "systemctl") == f"systemctl --user enable --now {manager.unit_file}"
    assert re.search(r"provider-bridge serve\n +systemctl", output)  # one step, since either will do
    assert manager.unit_file.read_text() == succeeds(bridge.run("unit"))
    manager.enable(manager.unit_file)
    succeeds(bridge.run("uninstall"))
    assert not any(map(os.path.lexists, (manager.unit_file, manager.link)))


def test_when_dsh_fails_the_service_is_still_started(bridge, manager, dsh, programs):
    (programs / "pnpm").unlink()
    done = bridge.run("install")
    assert done.returncode == 1
    assert "pnpm not found" in done.stderr
    assert bridge.client.health().version == __version__


def test_odd_paths_reach_dsh_as_text(bridge, dsh):
    bridge.env["XDG_STATE_HOME"] = f"""{bridge.home}/a b"c'%h$X"""
    succeeds(bridge.run("install"))
    assert "has the bundle" in succeeds(bridge.run("install"))
    done = bridge.run("install", env=bridge.env | {"XDG_STATE_HOME": f"{bridge.home}/a\\b"})
    assert done.returncode == 1
    assert "backslash" in done.stderr


def test_uninstall_leaves_a_bundle_that_was_added_by_hand(bridge, dsh):
    dsh.add_bundle()
    succeeds(bridge.run("uninstall"))
    assert PACKAGE in manifest(dsh)
    succeeds(bridge.run("uninstall", "--profile", "web"))
    assert PACKAGE not in manifest(dsh)


@pytest.mark.parametrize("kind", ["written", "masked"])
def test_a_unit_that_is_not_ours_is_left_alone(bridge, manager, kind):
    manager.unit_file.parent.mkdir(parents=True)
    if kind == "masked":
        manager.unit_file.symlink_to(os.devnull)
    else:
        manager.unit_file.write_text("[Service]\nExecStart=/bin/true\n")
    before = files(bridge)
    done = bridge.run("install")
    assert done.returncode == 1
    assert "not a file that provider-bridge wrote" in done.stderr
    assert "so it stays" in succeeds(bridge.run("uninstall"))
    assert files(bridge) == before
    assert os.path.lexists(manager.unit_file)
    assert manager.verbs == []


def test_edits_to_the_unit_are_kept_and_never_shown(bridge, manager):
    succeeds(bridge.run("install"))
    edited = manager.unit_file.read_text().replace("UMask", "Environment=P_KEY=typed-in-by-hand\nUMask")
    manager.unit_file.write_text(edited)
    outputs = [bridge.run(command).stdout for command in ("install", "doctor", "uninstall")]
    assert all("has been edited" in output and "typed-in" not in output for output in outputs)
    assert manager.verbs.count("restart") == 2
    assert not manager.unit_file.exists()
    assert Path(f"{manager.unit_file}.edited-1").read_text() == edited


def test_an_edited_unit_is_renewed_by_the_command_advised(bridge, manager):
    succeeds(bridge.run("install"))
    manager.unit_file.write_text(manager.unit_file.read_text().replace("RestartSec=2", "RestartSec=9"))
    shell(bridge, advised(succeeds(bridge.run("install")), "rm "))
    assert manager.service.unit.settings["RestartSec"] == "2"


def test_a_key_that_only_the_shell_has_is_named_with_a_command_that_saves_it(bridge, manager, endpoint):
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="P_KEY")})
    bridge.env["P_KEY"] = SECRET
    output = succeeds(bridge.run("install"))
    assert "Only this shell has P_KEY" in output
    assert "0123456789" not in output + manager.unit_file.read_text()
    shell(bridge, advised(output, "(umask"))
    bridge.client.complete("hello", model="p/m")
    assert endpoint.requests[-1].headers["authorization"] == f"Bearer {SECRET}"


def test_it_will_not_start_a_service_that_would_call_another_endpoint(bridge, manager, endpoint):
    bridge.configure({"p": route(endpoint.url)}, model={"route": "p"})
    bridge.env["LIBRE_CORDIS_BASE_URL"] = f"{endpoint.url}/private?key=hunter2"
    done = bridge.run("install")
    assert done.returncode == 78
    assert "hunter2" not in done.stdout + done.stderr
    assert not manager.unit_file.exists()

    private_file = bridge.config_file.with_name("service.env")
    private_file.touch(0o600)
    private_file.write_text(f"LIBRE_CORDIS_BASE_URL={bridge.env['LIBRE_CORDIS_BASE_URL']}\n")
    succeeds(bridge.run("install"))
    assert f"EnvironmentFile=-{private_file}\n" in manager.unit_file.read_text()


def test_moving_from_the_original_plugin(bridge, manager, dsh, original_plugin, http_listener):
    done = bridge.run("install")
    assert done.returncode == 1
    assert f"{ORIGINAL}, holds {bridge.socket}" in done.stderr
    assert "restart" not in manager.verbs
    shell(bridge, advised(done.stderr, "dsh plugin"))
    assert ORIGINAL not in manifest(dsh)

    http_listener.shutdown()
    http_listener.server_close()
    done = bridge.run("install")
    assert done.returncode == 1
    shell(bridge, advised(done.stderr, "rm "))
    succeeds(bridge.run("install"))
    assert manager.verbs[-2:] == ["reset-failed", "restart"]
    assert bridge.client.health().version == __version__


def test_a_daemon_started_by_hand_is_not_fought_over(served, manager):
    done = served.run("install")
    assert done.returncode == 1
    assert "not the service" in done.stderr
    assert "restart" not in manager.verbs
    assert served.model_ids() == ["p/m"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--profile", "../web"], "name of a DSH profile"),
        (["--socket", "llm.sock"], "must be absolute"),
        (["--config", "absent.yml"], "no such file"),
    ],
)
def test_bad_input_changes_nothing(bridge, manager, arguments, cause):
    before = files(bridge)
    done = bridge.run("install", *arguments)
    assert done.returncode != 0
    assert cause in done.stderr
    assert files(bridge) == before


def test_commands_that_read_another_config_file_than_the_service_say_so(bridge, manager, endpoint):
    bridge.config_file = bridge.home / "shared.yml"
    bridge.configure({name: route(endpoint.url) for name in "pq"}, model={"route": "p"})
    succeeds(bridge.run("install", "--config", "shared.yml"))
    for command in (["usage", "--reprice"], ["ask", "Hello"], ["config"], ["init"]):
        assert f"pass --config {bridge.config_file}" in bridge.run(*command).stderr
        assert "The service reads" not in bridge.run(*command, "--config", "shared.yml").stderr
