"""A variable that pairs a key with its host is never lost on the way to the service."""

import pytest

from provider_bridge.errors import SettingsError
from provider_bridge.service import env_file
from tests.service.env_samples import ACCEPTED, REFUSED
from tests.service.support import Report, succeeds
from tests.service.systemd import Service, Unit
from tests.support.bridge import route

NAME = "LIBRE_CORDIS_BASE_URL"


@pytest.fixture
def file(bridge, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(bridge.home / ".config"))
    env_file.path().parent.mkdir(parents=True, exist_ok=True)
    env_file.path().touch(0o600)
    return env_file.path()


@pytest.fixture
def gateway(bridge, endpoint):
    """The URL that the key belongs to. The config file names another, which the variable overrides."""
    bridge.configure({"p": route(f"{endpoint.url}/public", apiKeyEnv="P_KEY")}, model={"route": "p"})
    bridge.set_keys(P_KEY="made-up-key-of-the-gateway")
    yield f"{endpoint.url}/gateway"
    assert not [request.target for request in endpoint.requests if "public" in request.target]


@pytest.mark.parametrize(("content", "value"), ACCEPTED)
def test_it_is_read_as_systemd_reads_it(file, content, value):
    file.write_bytes(content)
    assert env_file.read() == {"URL": value}


@pytest.mark.parametrize(("content", "line", "cause"), REFUSED)
def test_a_line_that_systemd_would_misread_is_refused_and_not_quoted(file, content, line, cause):
    file.write_bytes(content)
    with pytest.raises(SettingsError, match=f"service.env:{line}: .*{cause}") as raised:
        env_file.read()
    assert "k=1" not in str(raised.value)


def test_a_link_to_a_file_that_is_gone_is_refused(file):
    file.unlink()
    file.symlink_to("gone")
    with pytest.raises(SettingsError, match="systemd would skip it"):
        env_file.read()


@pytest.mark.parametrize(("line", "cause"), [("export {}={}", "remove `export`"), ("{}=", "is empty")])
def test_install_refuses_a_file_that_would_lose_the_url(bridge, manager, gateway, file, line, cause):
    bridge.env[NAME] = gateway
    file.write_text(line.format(NAME, gateway))
    done = bridge.run("install")
    assert (done.returncode, cause in done.stderr, manager.unit_file.exists()) == (78, True, False)


def test_after_a_bad_edit_the_service_does_not_start_and_doctor_sends_no_key(bridge, manager, gateway, file, endpoint):
    file.write_text(f"{NAME}={gateway}?k=1\n")
    succeeds(bridge.run("install"))
    assert Report(bridge).faults == []
    assert [request.target for request in endpoint.requests] == ["/v1/gateway/models?k=1"]

    manager.stop()
    file.write_text(f"export {NAME}={gateway}?k=1\n")
    with Service(Unit(manager.unit_file.read_text()), bridge.home) as service:
        assert service.told("READY=1") is None
        assert service.process.wait() == 78
        assert "service.env:1: systemd would ignore this line" in service.journal()[0]
    assert str(file) in Report(bridge).names("keys", "remove `export`")


def test_a_shell_that_lacks_the_units_url_neither_uses_nor_installs_the_other(bridge, manager, gateway, file):
    succeeds(bridge.run("install", env=bridge.env | {NAME: gateway}))
    assert Report(bridge).names("provider:p", f"{gateway} answers", "ok")
    done = bridge.run("install")
    assert (done.returncode, f"{NAME}= provider-bridge install" in done.stderr) == (78, True)
    assert gateway in manager.unit_file.read_text()
    succeeds(bridge.run("install", env=bridge.env | {NAME: ""}))
    assert gateway not in manager.unit_file.read_text()

    file.write_text("LIBRE_CORDIS_TRACE=on\n")
    assert "Run: systemctl --user restart" in succeeds(bridge.run("install"))
