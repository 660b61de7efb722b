import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from provider_bridge import __version__
from provider_bridge.protocol import frames
from tests.service.support import ORIGINAL, Release, Report, shell, succeeds
from tests.support.bridge import eventually, route
from tests.usage.books import sql

KEY = "made-up-key-of-the-file"
SHELL_KEY = "made-up-key-of-the-shell"


@pytest.fixture
def installed(bridge, endpoint, manager):
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="P_KEY")}).set_keys(P_KEY=KEY)
    succeeds(bridge.run("install"))
    return bridge


def test_a_sound_chain_has_no_finding_and_costs_no_token(installed, endpoint):
    report = Report(installed)
    assert {finding["status"] for finding in report.findings} == {"ok"}
    checks = list(dict.fromkeys(finding["check"] for finding in report.findings))
    assert checks == ["settings", "socket", "unit", "daemon", "dsh", "provider:p"]
    assert [(request.method, request.target) for request in endpoint.requests] == [("GET", "/v1/models")]
    assert succeeds(installed.run("doctor")).endswith("No fault found.\n")


def test_in_an_empty_home_it_says_how_to_start_and_writes_nothing(bridge):
    before = set(bridge.home.rglob("*"))
    done = bridge.run("doctor")
    assert done.returncode == 1
    assert "FAULT    daemon: It is not running" in done.stdout
    assert "$ provider-bridge serve" in done.stdout
    assert set(bridge.home.rglob("*")) == before


@pytest.mark.parametrize(
    ("plant", "check", "words"),
    [
        (lambda bridge, _: bridge.keys_file.chmod(0o644), "keys", "not private"),
        (lambda bridge, _: Path(bridge.socket).parent.chmod(0o755), "socket", "must have mode 0700"),
        (lambda bridge, _: os.chmod(f"{bridge.socket}.up", 0o666), "socket", "must have mode 0600"),
        (lambda bridge, _: bridge.run("disable"), "settings", "disabled"),
        (lambda _, manager: manager.stop(), "daemon", "not running"),
        (lambda _, manager: (manager.service.process.kill(), manager.service.process.wait()), "unit", "has failed"),
    ],
    ids=["open key file", "open directory", "open link socket", "disabled", "stopped", "killed"],
)
def test_a_fault_is_named_and_its_command_fixes_it(installed, manager, plant, check, words):
    plant(installed, manager)
    shell(installed, Report(installed).names(check, words))
    assert Report(installed).faults == []


def test_a_broken_config_file_hides_only_what_depends_on_it(installed, manager):
    installed.config_file.write_text("model:\n\tprovider: none\n")
    manager.service.process.send_signal(signal.SIGHUP)
    eventually(lambda: "settings" in installed.services())
    report = Report(installed)
    assert str(installed.config_file) in report.names("settings", "cordis.config.yml:2")
    assert report.names("daemon", "the last good settings stay in force", "warning")
    assert len(report.faults) == 1


def test_faults_in_the_settings(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, api="bedrock-converse-stream")}, colour="blue")
    bridge.env |= {"LIBRE_CORDIS_ENABLED": "no", "LIBRE_DSH_PROVIDER_SOCKET": ""}
    report = Report(bridge)
    assert report.names("provider:p", "Skipped")
    assert report.names("settings", "colour", "warning")
    assert report.names("settings", "disabled by") == "unset LIBRE_CORDIS_ENABLED"
    assert report.names("socket", "turned off") == "unset LIBRE_DSH_PROVIDER_SOCKET"
    assert "provider-bridge init --config" in Report(bridge, "--config", "absent.yml").names("settings", "no such file")


def test_a_socket_path_that_breaks_a_rule(bridge):
    (bridge.home / "link").symlink_to(bridge.home)
    fix = Report(bridge, "--socket", f"{bridge.home}/link/run/llm.sock").names("socket", "symlink")
    assert fix == f"provider-bridge install --socket {bridge.home}/run/llm.sock"
    assert Report(bridge, "--socket", f"{bridge.home}/{'x' * 100}").names("socket", "at most 100 bytes")


def test_the_original_plugin_holding_the_socket_and_then_leaving_it(bridge, original_plugin, http_listener):
    shell(bridge, Report(bridge).names("daemon", f"{ORIGINAL}, holds"))
    assert Report(bridge).names("daemon", "does not answer as provider-bridge")
    http_listener.shutdown()
    http_listener.server_close()
    assert Report(bridge).names("daemon", "process that died").startswith(f"rm {bridge.socket} && ")


def test_a_unit_that_has_fallen_behind(installed, manager):
    manager.disable(None)
    installed.env["LIBRE_CORDIS_TRACE"] = "on"
    installed.env["https_proxy"] = f"http://me:{SHELL_KEY}@127.0.0.1:9"
    report = Report(installed)
    assert report.names("unit", "not enabled", "warning")
    assert report.names("unit", "differs", "warning")
    shell(installed, report.names("unit", "https_proxy", "warning"))
    shell(installed, report.names("unit", "differs", "warning"))
    assert Report(installed).names("unit", "up to date", "ok")
    installed.configure(nativeProvider={"socketPath": f"{installed.home}/run/llm.sock"})
    assert Report(installed).names("unit", f"It serves {installed.socket}")


def test_a_daemon_of_another_release_whose_python_is_gone(bridge, manager):
    release = Release(bridge)
    release.replace("__init__.py", f'"{__version__}"', '"0.0.1"')
    succeeds(release.run("install"))
    (release.folder / "bin/python").unlink()
    report = Report(bridge)
    assert report.names("unit", "which is gone")
    shell(bridge, report.names("daemon", "version 0.0.1"))
    assert bridge.client.health().version == __version__


def test_a_daemon_with_no_model(bridge):
    assert Report(bridge.start()).names("daemon", "No model is available") == "provider-bridge add"


def test_a_ledger_that_cannot_be_written(bridge, endpoint):
    bridge.state.parent.mkdir(parents=True)
    bridge.state.touch()
    bridge.configure({"p": route(endpoint.url)}).start().client.complete("hello", model="p/m")
    eventually(lambda: bridge.services()["ledger"].state != "ready")
    assert Report(bridge).names("daemon", "Its ledger: Cannot write")


def test_faults_in_keys(bridge, endpoint):
    names = ("missing", "spaced", "shadowed", "shell", "daemon")
    bridge.configure({name: route(endpoint.url, apiKeyEnv=f"{name.upper()}_KEY") for name in names})
    bridge.set_keys(SPACED_KEY=f"Bearer {KEY}", SHADOWED_KEY=KEY)
    bridge.env["DAEMON_KEY"] = KEY
    bridge.start()
    bridge.env |= {"DAEMON_KEY": "", "SHADOWED_KEY": SHELL_KEY, "SHELL_KEY": SHELL_KEY}
    report = Report(bridge)
    assert str(bridge.keys_file) in report.names("provider:missing", "MISSING_KEY is not set")
    assert report.names("provider:spaced", "starts with `Bearer`")
    assert report.names("provider:shadowed", "keys.env:2 shadows", "warning")
    assert report.names("provider:daemon", "Only the daemon has", "ok")
    shell(bridge, report.names("provider:shell", "Only this shell has SHELL_KEY"))
    eventually(lambda: bridge.services()["provider:shell"].state == "ready")


def test_faults_in_endpoints(bridge, endpoint):
    async def respond(exchange):
        status = int(exchange.target.split("/")[2])
        await exchange.reply(status, {"data": [{"id": "other"}], "error": f"you sent {exchange.headers}"})

    endpoint.respond = respond
    routes = {f"s{status}": route(f"{endpoint.url}/{status}") for status in (200, 302, 401, 404, 429, 500)}
    routes["s401"] |= {"apiKeyEnv": "P_KEY", "baseURL": f"{endpoint.url}/401?key={KEY}"}
    routes["finds"] = route(f"{endpoint.url}/404", discover=True)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        routes["down"] = route(f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        report = Report(bridge.configure(routes).set_keys(P_KEY=KEY))
    assert report.names("provider:down", "nothing accepted the connection")
    assert str(bridge.keys_file) in report.names("provider:s401", "did not accept the API key")
    assert report.names("provider:s302", "redirect")
    assert report.names("provider:s500", "internal error")
    assert report.names("provider:finds", "which `discover` needs")
    assert report.names("provider:s200", "does not list m", "warning")
    assert report.names("provider:s429", "limiting the rate", "warning")
    assert report.names("provider:s404", "no list of models", "warning") == "provider-bridge doctor --call"
    assert {request.method for request in endpoint.requests} == {"GET"}


def test_a_daemon_that_runs_with_other_settings(served, endpoint):
    served.config_file = served.home / "other.yml"
    served.configure({"q": route(endpoint.url)})
    assert Report(served, "--config", served.config_file).names("provider:q", "runs with other settings")


def test_faults_in_the_bundle(served, dsh):
    succeeds(served.run("install"))
    assert Report(served).names("dsh", "not attached") == "dsh --profile web"
    assert Report(served, "--socket", f"{served.home}/run/llm.sock").names("dsh", "for another socket")

    (folder,) = served.state.glob("bundle-*")
    shutil.rmtree(folder)
    shell(served, Report(served).names("dsh", "which is gone"))
    manifest = folder / "package.json"
    manifest.write_text(manifest.read_text().replace(__version__, "0.0.1"))
    dsh.start()
    eventually(lambda: served.services()["dsh"].state == "ready", 60)
    report = Report(served)
    assert report.names("dsh", "not this release's", "warning")
    assert report.names("dsh", f"DSH runs bundle 0.0.1, and the daemon is {__version__}")

    with socket.socket(socket.AF_UNIX) as second:
        second.connect(f"{served.socket}.up")
        second.sendall(frames.frame(frames.HELLO, json.dumps({"version": frames.VERSION, "role": "control"}).encode()))
        eventually(lambda: served.services()["dsh"].state == "degraded")
    assert Report(served).names("dsh", "Only one DSH can attach") == "pgrep -af dsh"


def reload(bridge, process):
    process.send_signal(signal.SIGHUP)
    eventually(lambda: "settings" in bridge.services())


def test_a_config_file_too_broken_to_name_its_socket_is_one_fault(bridge):
    bridge.configure().config_file.write_text("nativeProvider:\n\tsocketPath: /s/llm.sock\n")
    assert [fault["check"] for fault in Report(bridge).faults] == ["settings"]


def test_a_mistake_in_a_route_is_one_fault(served, endpoint):
    reload(served.configure({"p": route(endpoint.url, displayname="P")}), served.process)
    report = Report(served)
    assert [fault["check"] for fault in report.faults] == ["provider:p"]
    assert report.names("daemon", "the last good version of that route", "warning")


@pytest.mark.parametrize(("line", "mode"), [(f"P_KEY: {KEY}", 0o600), ("oops", 0o600), (f"P_KEY={KEY}", 0o644)])
def test_a_broken_key_file_is_one_fault_and_no_fix_opens_the_config_file(installed, manager, line, mode):
    installed.keys_file.write_text(line)
    installed.keys_file.chmod(mode)
    reload(installed, manager.service.process)
    report = Report(installed)
    assert [fault["check"] for fault in report.faults] == ["keys"]
    assert all(str(installed.keys_file) in finding["mend"] for finding in report.findings if finding["mend"])
    assert ("value of P_KEY is still sent" in str(report.findings)) == line.startswith("P_KEY:")


def test_the_services_config_file_has_moved(bridge, manager, endpoint):
    bridge.config_file = bridge.home / "lw/cordis.config.yml"
    succeeds(bridge.configure({"p": route(endpoint.url)}).run("install", "--config", "lw/cordis.config.yml"))
    (bridge.home / "lw").rename(bridge.home / "lw2")
    unit = manager.unit_file.read_text()
    report = Report(bridge)
    assert report.names("settings", "the service reads it") == "find ~ -name cordis.config.yml"
    assert len(report.faults) == 1
    done = bridge.run("install")
    assert (done.returncode, "install --config" in done.stderr, manager.unit_file.read_text()) == (78, True, unit)

    shell(bridge, Report(bridge, "--config", "lw2/cordis.config.yml").names("unit", "its next start will fail"))
    assert (Report(bridge).faults, bridge.model_ids()) == ([], ["p/m"])


def test_a_socket_that_the_daemon_would_reclaim_is_not_to_be_removed(served):
    served.kill()
    assert Report(served).names("daemon", "not running") == "provider-bridge serve"


def test_a_shared_directory_gets_a_subdirectory(bridge):
    bridge.home.chmod(0o755)
    fix = Report(bridge, "--socket", "~/llm.sock").names("socket", "a directory of its own")
    assert fix == f"provider-bridge install --socket {bridge.home}/lwui-provider/llm.sock"


@pytest.mark.parametrize("kind", ["damaged", "foreign"])
def test_a_ledger_that_must_be_moved_away(bridge, endpoint, programs, kind):
    for name in ("mv", "mktemp"):
        (programs / name).symlink_to(shutil.which(name))
    bridge.state.mkdir(parents=True)
    ledger = bridge.state / "usage.sqlite3"
    if kind == "damaged":
        ledger.write_text("precious notes\n" * 100)
    else:
        sql(ledger, "CREATE TABLE theirs (x)")
    before = ledger.read_bytes()
    shell(bridge, Report(bridge.configure({"p": route(endpoint.url)}).start()).names("daemon", "Its ledger"))
    eventually(lambda: bridge.services()["ledger"].state == "ready")
    assert [file.read_bytes() for file in bridge.state.glob("*/usage.sqlite3")] == [before]


def test_the_default_model_must_be_served(served, endpoint):
    routes = {"p": route(endpoint.url)}
    assert Report(served.configure(routes, model={"route": "p", "model": "m"})).names("default", "p/m is served", "ok")
    report = Report(served.configure(routes, model={"route": "p", "model": "mm"}))
    assert str(served.config_file) in report.names("default", "Did you mean `route: p` and `model: m`?")
    assert Report(served.configure(routes, model={"route": "the-hosts"})).names("default", "not served", "warning")
