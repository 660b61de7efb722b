"""The service under a live systemd user manager."""

import base64
import json
import shlex
import time

import pytest

from acceptance import virtual_machine
from tests.service.env_samples import ACCEPTED, REFUSED, VALUE
from tests.service.support import succeeds
from tests.support.bridge import eventually, route

pytestmark = pytest.mark.skipif(
    not virtual_machine.can_run(), reason=f"needs root, and {', '.join(virtual_machine.PROGRAMS)}"
)

CONFIG = ".config/provider-bridge"
SOCKET = ".dsh/lwui-provider/llm.sock"
UNIT = ".config/systemd/user/provider-bridge.service"
SECONDS = 180  # an emulated machine is slow, and slower on a busy host


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with virtual_machine.booted(tmp_path_factory.mktemp("machine")) as machine:
        yield machine


@pytest.fixture(scope="module")
def url(machine):
    """Of the scripted endpoint, on the machine's own loopback."""
    machine.run("python3 -m tests.support.endpoint > url 2>&1 &")
    return eventually(lambda: machine.run("cat url").stdout.strip(), SECONDS)


@pytest.fixture
def installed(machine, url):
    write(machine, f"{CONFIG}/service.env", b"")
    write(machine, f"{CONFIG}/keys.env", b"P_KEY=made-up-key\n")
    config = {"model": {"route": "p", "providers": {"p": route(url, apiKeyEnv="P_KEY")}}}
    write(machine, f"{CONFIG}/cordis.config.yml", json.dumps(config).encode())
    assert "is serving on" in succeeds(machine.run("provider-bridge install"))
    return machine


def write(machine, path, content):
    succeeds(
        machine.run(f"umask 077; mkdir -p {CONFIG}; echo {base64.b64encode(content).decode()} | base64 -d > {path}")
    )


def state(machine):
    shown = succeeds(machine.run("systemctl --user show provider-bridge"))
    return dict(line.split("=", 1) for line in shown.splitlines())


def journal(machine):
    return succeeds(machine.run("journalctl --user -u provider-bridge --output cat"))


def ask(machine):
    return succeeds(machine.run("provider-bridge ask -m p/m 'tokens=2 private words'"))


def restarts_after(machine, signal):
    before = state(machine)["MainPID"]
    succeeds(machine.run(f"kill -{signal} {before}"))
    eventually(lambda: (now := state(machine))["MainPID"] != before and now["ActiveState"] == "active", SECONDS)
    return ask(machine) == " word word\n"


def test_install_starts_a_hardened_service_that_serves_reloads_and_feeds_the_watchdog(installed):
    started, first = time.monotonic(), state(installed)
    assert (first["ActiveState"], first["UnitFileState"]) == ("active", "enabled")
    status = succeeds(installed.run(f"cat /proc/{first['MainPID']}/status"))
    assert {"NoNewPrivs:\t1", "Seccomp:\t2", "Umask:\t0077"} <= set(status.splitlines())

    assert ask(installed) == " word word\n"
    assert "FAULT" not in succeeds(installed.run("provider-bridge doctor --call"))
    succeeds(installed.run("systemctl --user reload provider-bridge"))
    eventually(lambda: "settings read again" in journal(installed), SECONDS)
    assert "p/m" in journal(installed)
    assert not any(secret in journal(installed) for secret in ("private words", "made-up-key"))

    assert "Run:" not in succeeds(installed.run("provider-bridge install"))
    time.sleep(max(0, started + 35 - time.monotonic()))  # past WatchdogSec
    assert state(installed)["MainPID"] == first["MainPID"]


def test_a_crashed_daemon_is_restarted(installed):
    assert restarts_after(installed, "KILL")


def test_the_watchdog_restarts_a_frozen_daemon(installed):
    assert restarts_after(installed, "STOP")
    assert "Watchdog timeout" in journal(installed)


def test_the_service_takes_its_url_from_service_env_and_will_not_start_without_it(installed, url):
    config = {"model": {"route": "p", "providers": {"p": route("http://127.0.0.1:9/v1", apiKeyEnv="P_KEY")}}}
    write(installed, f"{CONFIG}/cordis.config.yml", json.dumps(config).encode())
    line = f"LIBRE_CORDIS_BASE_URL='{url}?key=made-up'\n".encode()
    write(installed, f"{CONFIG}/service.env", line)
    succeeds(installed.run("systemctl --user restart provider-bridge"))
    assert ask(installed) == " word word\n"

    write(installed, f"{CONFIG}/service.env", b"export " + line)
    assert installed.run("systemctl --user restart provider-bridge").returncode != 0
    time.sleep(5)  # past RestartSec
    assert {"ActiveState": "failed", "ExecMainStatus": "78"}.items() <= state(installed).items()
    assert "remove `export`" in journal(installed)


def value_from_systemd(machine, content):
    write(machine, "sample.env", content)
    command = ["systemd-run", "--user", "--quiet", "--wait", "--pipe", "-p", "EnvironmentFile=-/home/user/sample.env"]
    variables = succeeds(machine.run(shlex.join([*command, "env", "-0"]))).split("\0")
    assert "HOME=/home/user" in variables
    return next((variable[4:] for variable in variables if variable.startswith("URL=")), None)


@pytest.mark.parametrize(("content", "value"), ACCEPTED)
def test_systemd_reads_what_we_accept_as_we_do(machine, content, value):
    assert value_from_systemd(machine, content) == value


@pytest.mark.parametrize("content", [content for content, *_ in REFUSED])
def test_systemd_misreads_what_we_refuse(machine, content):
    assert value_from_systemd(machine, content) != VALUE


def test_uninstall_stops_and_removes_the_service(installed):
    pid = state(installed)["MainPID"]
    succeeds(installed.run("provider-bridge uninstall"))
    assert {"LoadState": "not-found", "ActiveState": "inactive"}.items() <= state(installed).items()
    paths = f"/proc/{pid} {SOCKET} {UNIT} .config/systemd/user/default.target.wants/* {CONFIG}/keys.env"
    assert installed.run(f"ls -d {paths}").stdout == f"{CONFIG}/keys.env\n"
