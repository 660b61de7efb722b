"""A real daemon and its commands, in a scratch home."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from provider_bridge import BlockingClient
from tests.support.host import Host

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "provider_bridge"]


def eventually(condition, seconds=10):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def settled(read, seconds=30):
    """The value once it is true and has stopped changing."""
    before, deadline = None, time.monotonic() + seconds
    while (value := read()) != before or not value:
        assert time.monotonic() < deadline, f"the value never settled: it went from {before} to {value}"
        before = value
        time.sleep(0.3)
    return value


def route(url, **keys):
    """A direct route with the one model `m`."""
    return {"api": "openai-completions", "baseURL": url, "models": [{"id": "m"}]} | keys


class Bridge:
    """Nothing runs until `start`. Leaving the `with` block kills the daemon and removes the home."""

    def __init__(self):
        # Not pytest's tmp_path, which is too long for a socket.
        self.home = Path(os.path.realpath(tempfile.mkdtemp(prefix="pb-", dir="/tmp")))
        self.socket = str(self.home / ".dsh/lwui-provider/llm.sock")
        self.config_file = self.home / ".config/provider-bridge/cordis.config.yml"
        self.keys_file = self.config_file.with_name("keys.env")
        self.state = self.home / ".local/state/provider-bridge"
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.client = BlockingClient(self.socket)
        self.host = Host(self.socket)
        self.process = None
        self.greeting = ""
        self._log = self.home / "daemon.log"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        shutil.rmtree(self.home)

    def configure(self, routes=None, **settings):
        """Write the config file: `routes` by id, and any other top-level keys."""
        if routes:
            settings["model"] = {"providers": routes} | settings.get("model", {})
        self.config_file.parent.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(json.dumps(settings, indent=1))
        return self

    def set_keys(self, **keys):
        self.keys_file.parent.mkdir(parents=True, exist_ok=True)
        self.keys_file.touch(0o600)
        self.keys_file.write_text("".join(f"{name}={key}\n" for name, key in keys.items()))
        return self

    def start(self, *arguments, limits=None, prelude="", **popen):
        """Start `serve`, and return once it listens.

        `limits` replaces values in protocol/limits.py, and `prelude` is Python to run in the daemon first.
        """
        if limits:
            prelude += f"\nfrom provider_bridge.protocol import limits; vars(limits).update({limits!r})"
        command = COMMAND
        if prelude:
            command = [sys.executable, "-c", f"{prelude}\nfrom provider_bridge.cli import main; main()"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "serve", *arguments],
                env=self.env,
                cwd=self.home,
                stdout=subprocess.PIPE,
                stderr=log,
                **popen,
            )
        self.greeting = self.process.stdout.read1().decode()
        assert self.greeting.startswith("Listening on"), self.log
        return self

    def stop(self):
        """SIGTERM; returns the exit status."""
        self.process.terminate()
        self.process.communicate(timeout=30)
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def run(self, *arguments, input="", **options):
        """Run a command to its end."""
        options = {"env": self.env, "cwd": self.home, "timeout": 120} | options
        return subprocess.run([*COMMAND, *map(str, arguments)], input=input, capture_output=True, text=True, **options)

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def services(self):
        return {service.name: service for service in self.client.health().services}

    def model_ids(self):
        return [model.id for model in self.client.catalog().models]


def rss_mib(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def commit_copy_of_checkout(folder):
    """A git repository of the files as they are now, committed or not."""
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard", "-z"], cwd=ROOT, text=True)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    commit_all(folder)
    return folder


def commit_all(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["add", "-A"], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
