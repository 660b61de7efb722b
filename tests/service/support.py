"""Running the product as a user would."""

import json
import shutil
import subprocess
import sys
import sysconfig

from tests.support.bridge import ROOT

ORIGINAL = "@libre-webui/dsh-native-provider"


class Release:
    """A copy of the product in a virtual environment of its own, which a test can upgrade or remove."""

    def __init__(self, bridge, name="venv"):
        self.bridge, self.folder = bridge, bridge.home / name
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder], check=True)
        (packages,) = self.folder.glob("lib/*/site-packages")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        self.package = shutil.copytree(ROOT / "provider_bridge", packages / "provider_bridge")
        shutil.copytree(ROOT / "bundle_template", self.package / "bundle_template")

    def run(self, *arguments):
        command = [self.folder / "bin/python", "-P", "-m", "provider_bridge", *arguments]
        return subprocess.run(command, env=self.bridge.env, cwd=self.bridge.home, capture_output=True, text=True)

    def replace(self, file, old, new):
        text = (self.package / file).read_text()
        assert old in text
        (self.package / file).write_text(text.replace(old, new))


def succeeds(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell(bridge, command, **variables):
    """Run what the product told the user to."""
    options = {"env": bridge.env | variables, "cwd": bridge.home, "capture_output": True, "text": True}
    return succeeds(subprocess.run(["/bin/sh", "-c", command], **options))


class Report:
    """The findings of `doctor`. Also checks what must hold of every report."""

    def __init__(self, runner, *arguments):
        done = runner.run("doctor", "--json", *arguments)
        assert done.stderr == ""
        assert "made-up-key" not in done.stdout
        report = json.loads(done.stdout)
        self.findings = report["findings"]
        self.faults = [finding for finding in self.findings if finding["status"] == "fault"]
        assert (done.returncode, report["ok"]) == ((1, False) if self.faults else (0, True))
        assert all(bool(finding["mend"]) == (finding["status"] != "ok") for finding in self.findings)

    def names(self, check, words, status="fault"):
        """Returns the fix."""
        for finding in self.findings:
            if (finding["check"], finding["status"]) == (check, status) and words in finding["message"]:
                return finding["mend"] or True
        raise AssertionError(json.dumps(self.findings, indent=1))
