import json

import pytest

from tests.host.samples import BRIDGE_ROW, COMPOSITION, PACKAGES


@pytest.fixture
def check(cli, host):
    """Checks a connected host, after one replacement in one of its config files."""
    cli("host", "connect", host, "--route", "p/m")

    def check(name="patch", old="", new=""):
        path = host / f"cordis.{name}.yml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        result = cli("host", "check", host, "--json")
        findings = json.loads(result.stdout)
        assert result.exit_code == (0 if findings["ok"] else 1)
        return findings

    return check


def test_a_connected_host_is_clean(check):
    assert check() == {"ok": True, "faults": [], "warnings": []}


def test_an_unconnected_host_is_valid_with_a_warning(cli, host):
    result = cli("host", "check", host)
    assert result.exit_code == 0
    assert "socketPath is not set" in result.stdout


def test_every_missing_row_is_named_with_what_needs_it(cli, host):
    (host / "cordis.patch.yml").write_text("[]")
    result = cli("host", "check", host)
    assert result.exit_code == 1
    packages = [f"@deepseek-ai/dsh-{package}" for package in (*PACKAGES, "session-persistence-jsonl")]
    for row in (*packages, "libre-webui-bridge", "libre-webui-llm-adapter"):
        assert f"'{row}'`, needed by " in result.stdout


def test_a_row_that_only_a_setting_needs(check):
    (fault,) = check("patch", "dsh-session-persistence-jsonl", "something-else")["faults"]
    assert "dsh-session-persistence-jsonl" in fault
    assert check("config", "trace: false", "features: {persistence: false}")["ok"]


@pytest.mark.parametrize("new", ["provider: none", "provider: libre-webui\n  route: ollama", "route: ollama"])
def test_settings_that_keep_the_engine_on_the_hosts_route(check, new):
    assert check("config", "provider: libre-webui", new)["ok"]
    assert not check("patch", "id: libre-webui-llm-adapter", "id: other")["ok"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("id: dsh-native", "id: other", "needed by defaultProvider"),
        ("file://", "", "absolute file: URL"),
        ("adapter.js\n", "gone.js\n", "gone.js, which does not exist"),
        ("native:p:m", "p/m", "must be native:<provider>:<model>"),
        ("llm.sock", "other.sock", "not this daemon's socket"),
    ],
)
def test_problems_of_the_adapter(check, cli, host, old, new, words):
    cli("host", "connect", host, "--route", "p/m", "--adapter")
    assert words not in str(check())
    assert words in str(check("patch", old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        ("patch", "dsh-tools'", "dsh-tools'\n  disabled: true", ":6: the row @deepseek-ai/dsh-tools is disabled"),
        ("patch", "# Sessions", "- id: nameless\n#", "needs a name"),
        ("patch", "# Sessions", "- name: !!js pick()\n#", "rows[8].name must be a single value; a tag such as !!js"),
        ("patch", "# Sessions", "- a-package\n#", "must be a mapping"),
        ("patch", "# Sessions", f"{BRIDGE_ROW}#", "is already the id of the row at"),
        ("patch", "  disabled", "\tdisabled", "a tab"),
        ("patch", "defaultModel", "defaultProvider: other\n    defaultModel", "Chat lists no DSH models"),
        ("patch", "defaultModel", "defaultProvider:\n    defaultModel", "Chat lists no DSH models"),
        ("patch", "defaultModel", "defaultProvider: !!js pick()\n    defaultModel", "Chat lists no DSH models"),
        ("config", "provider: libre-webui", "provider: pi-ai", ":8: model.provider is pi-ai, on which Libre WebUI"),
        ("config", "provider: libre-webui", "provider: deepseek", "set it to libre-webui, and keep serving"),
        ("config", "provider: libre-webui", "provider: none\n  route: ollama", "model.route is not libre-webui"),
        ("config", "trace: false", "trace: [false]", "cordis.config.yml:2: trace must be"),
        ("config", "\n  socketPath: /", "\n  socketPath: ~/", "must be absolute"),
    ],
)
def test_faults(check, name, old, new, fault):
    (found,) = check(name, old, new)["faults"]
    assert fault in found


@pytest.mark.parametrize(
    ("name", "old", "new", "warning"),
    [
        ("patch", "  disabled", "  disable", "did you mean `disabled`?"),
        ("config", "llm.sock", "other.sock", "not this daemon's socket"),
        ("config", "trace: false", "features: {enabled: false}", "pins the host's engine off"),
    ],
)
def test_warnings(check, name, old, new, warning):
    findings = check(name, old, new)
    assert findings["ok"]
    assert warning in "".join(findings["warnings"])


def test_both_files_are_checked_even_when_one_is_broken(cli, host):
    (host / "cordis.config.yml").write_text(COMPOSITION)
    (host / "cordis.patch.yml").unlink()
    shown = cli("host", "check", host).stdout
    assert "not an array" in shown
    assert "cordis.patch.yml: no such file" in shown
