import asyncio
import os
import re
import shlex
import shutil
import subprocess
import threading

import pytest

from provider_bridge import BlockingClient, BridgeError
from provider_bridge.service import unit_syntax
from tests.service.support import Release, succeeds
from tests.service.systemd import NAME, Service, Unit
from tests.support.bridge import route
from tests.support.endpoint import event

ODD = """a b"c'%h$X${Y}\\né;"""
SECRET = "hunter2-of-the-proxy"

needs_analyze = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")


def unit_of(bridge, *arguments):
    return Unit(succeeds(bridge.run("unit", *arguments)))


def verify(bridge, text, **variables):
    """Offline, with systemd's own parser."""
    (bridge.home / NAME).write_text(text)
    env = {"HOME": str(bridge.home), "XDG_RUNTIME_DIR": str(bridge.home), "LANG": "C.UTF-8"} | variables
    command = [shutil.which("systemd-analyze"), "--user", "verify", "--recursive-errors=no", bridge.home / NAME]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_it_is_ready_once_it_serves_and_feeds_the_watchdog_reloads_and_stops(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url)})
    unit = unit_of(bridge)
    assert unit.settings["Type"] == "notify"
    with Service(unit, bridge.home, WATCHDOG_USEC="300000") as service:
        assert service.told("READY=1")
        assert bridge.client.complete("private words", model="p/m").text
        assert service.told("WATCHDOG=1")
        assert service.told("WATCHDOG=1")

        bridge.configure({"q": route(endpoint.url)}, colour="blue")
        service.reload()
        assert "MONOTONIC_USEC=" in service.told("RELOADING=1")
        assert service.told("READY=1")
        assert bridge.model_ids() == ["q/m"]

        service.process.terminate()
        assert service.told("STOPPING=1")
        assert service.process.wait() == 0
        journal = service.journal()
    assert not os.path.exists(bridge.socket)
    assert len([line for line in journal if line.startswith("<6>call ")]) == 1
    assert any(line.startswith("<4>") and "colour" in line for line in journal)
    assert "private words" not in "".join(journal)


def test_a_call_that_is_running_at_sigterm_finishes_and_a_new_one_is_refused(bridge, endpoint):
    may_finish = threading.Event()

    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"content": "before"}))
        await asyncio.to_thread(may_finish.wait, 30)
        await exchange.send(event({"content": " and after"}))
        await exchange.finish()

    endpoint.respond = respond
    with Service(unit_of(bridge.configure({"p": route(endpoint.url)})), bridge.home) as service:
        assert service.told("READY=1")
        with bridge.client.stream("hello", model="p/m") as stream:
            assert next(stream.text()) == "before"
            service.process.terminate()
            assert service.told("STOPPING=1")
            with pytest.raises(BridgeError, match="stopping"):
                bridge.client.complete("too late", model="p/m")
            may_finish.set()
            assert stream.reply().text == "before and after"
        assert service.process.wait() == 0


def test_a_settings_error_ends_with_the_status_that_prevents_a_restart(bridge):
    unit = unit_of(bridge)
    bridge.configure(nativeProvider={"maxConcurrentRequests": "many"})
    with Service(unit, bridge.home) as service:
        assert service.told("READY=1") is None
        assert str(service.process.wait()) == unit.settings["RestartPreventExitStatus"]
        assert "maxConcurrentRequests" in service.journal()[0]
    assert unit.settings["Restart"] == "on-failure"


def test_it_imports_nothing_from_the_working_directory(bridge):
    unit = unit_of(bridge)
    (bridge.home / "click.py").write_text("raise SystemExit(3)")
    with Service(unit, bridge.home) as service:
        assert service.told("READY=1")


@pytest.fixture
def odd_unit(bridge, endpoint):
    """Python, the config file, the socket and every home are under a name full of systemd's special characters."""
    odd = bridge.home / ODD
    release = Release(bridge, f"{ODD}/venv")
    bridge.config_file = odd / "settings.yml"
    bridge.keys_file = odd / "config/provider-bridge/keys.env"
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="P_KEY")}).set_keys(P_KEY="from-the-odd-file")
    bridge.env |= {"XDG_CONFIG_HOME": f"{odd}/config", "XDG_STATE_HOME": f"{odd}/state", "DSH_HOME": f"{odd}/dsh"}
    return succeeds(release.run("unit", "--config", f"{ODD}/settings.yml"))


def test_odd_paths_stay_text(bridge, endpoint, odd_unit):
    with Service(Unit(odd_unit), bridge.home) as service:
        assert service.told("READY=1"), service.journal()
        BlockingClient(bridge.home / ODD / "dsh/lwui-provider/llm.sock").complete("hello", model="p/m")
        assert service.stop() == 0
    assert endpoint.requests[0].headers["authorization"] == "Bearer from-the-odd-file"
    assert any((bridge.home / ODD / "state/provider-bridge").iterdir())


@needs_analyze
def test_systemd_reads_odd_paths_as_these_tests_do(bridge, odd_unit):
    assert succeeds(done := verify(bridge, odd_unit)) + done.stderr == ""
    dump = succeeds(verify(bridge, odd_unit, SYSTEMD_LOG_LEVEL="debug"))
    start = re.findall(r"Command Line: (.*)", dump)[0]
    assert shlex.split(start.replace("\\$", "$")) == Unit(odd_unit).words("ExecStart")
    assert re.findall(r"\tEnvironment: (.*)", dump) == Unit(odd_unit).words("Environment")


@needs_analyze
def test_systemd_analyze_passes_the_unit_but_not_a_misspelt_one(bridge):
    text = succeeds(bridge.run("unit"))
    assert succeeds(done := verify(bridge, text)) + done.stderr == ""
    assert verify(bridge, text.replace("WatchdogSec", "WatchdogSecs")).returncode != 0


@pytest.mark.parametrize("program", ["/usr/bin/python3", "/my venv/python", f"/{ODD}/python"])
def test_a_command_line_reads_back(program):
    command = [program, "--socket", f"/{ODD}", "$$", "%%", ";"]
    assert unit_syntax.read_command_line(unit_syntax.command_line(command)) == command


def test_it_carries_overrides_but_nothing_that_may_be_secret(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="P_KEY")})
    plain = {"LIBRE_CORDIS_TRACE": "on", "http_proxy": "http://127.0.0.1:3128", "no_proxy": "localhost,.internal"}
    bridge.env |= plain | {
        "P_KEY": SECRET,
        "https_proxy": f"http://me:{SECRET}@127.0.0.1:3128",
        "DEEPSEEK_BASE_URL": f"{endpoint.url}?key={SECRET}",
        "SSL_CERT_FILE": "ca.pem",
        "LIBRE_CORDIS_SETTINGS": str(bridge.config_file.rename(bridge.home / "shared.yml")),
        "LIBRE_DSH_PROVIDER_SOCKET": f"{bridge.home}/run/llm.sock",
    }
    done = bridge.run("unit")
    unit = Unit(succeeds(done))
    assert SECRET not in done.stdout + done.stderr
    assert re.findall(r"Warning: (\w+) may hold a secret", done.stderr) == ["DEEPSEEK_BASE_URL", "https_proxy"]
    assert unit.environment == plain | {
        "XDG_CONFIG_HOME": f"{bridge.home}/.config",
        "XDG_STATE_HOME": f"{bridge.home}/.local/state",
        "DSH_HOME": f"{bridge.home}/.dsh",
        "SSL_CERT_FILE": f"{bridge.home}/ca.pem",
    }
    options = ["--socket", f"{bridge.home}/run/llm.sock", "--config", f"{bridge.home}/shared.yml"]
    assert unit.command("ExecStart")[-4:] == options


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"XDG_STATE_HOME": "/state\nExecStartPre=/bin/false"}, "only printable"),
        ({"LIBRE_DSH_PROVIDER_SOCKET": "llm.sock"}, "must be absolute"),
        ({"LIBRE_DSH_PROVIDER_SOCKET": ""}, "turned off"),
    ],
)
def test_no_unit_is_printed_for_a_path_that_cannot_work(bridge, variables, cause):
    done = bridge.run("unit", env=bridge.env | variables)
    assert (done.returncode, done.stdout) == (78, "")
    assert cause in done.stderr
