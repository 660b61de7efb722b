"""The real DeepSeek Harness (installed by scripts/setup-dsh), in a Bridge's scratch home and aimed at loopback."""

import json
import os
import subprocess

from tests.support.bridge import ROOT
from tests.support.host import message, read_reply

MODULES = ROOT / "tests/node/dsh/node_modules"
NODE = MODULES / "node/bin/node"
PATH = f"{NODE.parent}:{MODULES / '.bin'}:{os.environ['PATH']}"
# Not the shim in .bin, which would stay alive as its parent and take the signals.
_DSH = [NODE, MODULES / "@deepseek-ai/dsh/lib/bin.js"]

PROVIDER_PLUGIN = ROOT / "bundle_template/provider.js"
ADAPTER_PLUGIN = ROOT / "bundle_template/adapter.js"
ODD_PROVIDERS = ROOT / "tests/node/odd-providers.mjs"
STREAM_WRAPPER = ROOT / "tests/node/stream-wrapper.mjs"

DEEPSEEK = "deepseek-official"
FLASH = "deepseek-v4-flash"
KEY = "sk-made-up-0123456789abcdef"
# A daemon's prelude, which shows each DSH provider's `builtin_id` as its detail in health.
SHOW_BUILTIN_ID = """
from provider_bridge.sources.dsh.source import DshProvider, Problem
DshProvider.problem = lambda self: self.builtin_id and Problem("BUILT_IN", self.builtin_id)
"""


def _find_bin(number):
    return {"type": "tool-call", "id": f"call_{number}", "name": "find_bin", "arguments": json.dumps({"bin": number})}


def _shelf(number):
    call_id, text = f"call_{number}", {"type": "text", "text": f"Shelf {number}"}
    result = {"type": "tool-result", "toolCallId": call_id, "content": [text]}
    return message("", content=[result], source={"kind": "tool", "callId": call_id})


_THOUGHT_AND_SAID = [{"type": "reasoning", "text": "Two bins."}, {"type": "text", "text": "Looking."}]
# As an OpenAI or Anthropic client has it: no replay state, tool results in a row, and a system message in the middle.
FOREIGN_HISTORY = [
    message("Be brief.", "system"),
    message("Find both."),
    message(
        "",
        "assistant",
        content=[*_THOUGHT_AND_SAID, _find_bin(1), _find_bin(2)],
        source={"kind": "plugin", "plugin": "client"},
    ),
    _shelf(1),
    _shelf(2),
    message("Answer in French.", "system"),
    message("Well?"),
]


def dsh_variables(home, url):
    return {
        "PATH": PATH,
        "DSH_HOME": str(home),
        "DSH_TELEMETRY_DISABLED": "1",
        "DEEPSEEK_BASE_URL": url,
        "DEEPSEEK_SEARCH_BASE_URL": url,
        "npm_config_update_notifier": "false",
    }


def gateway(url, **keys):
    """A provider of DSH's pi-ai adapter, with the one model `m`."""
    return {"api": "openai-completions", "baseURL": url, "apiKeyEnv": "GATEWAY_KEY", "models": [{"id": "m"}]} | keys


class Dsh:
    """Leaving the `with` block kills every DSH that it started."""

    def __init__(self, bridge, url, folder=".dsh"):
        self.bridge = bridge
        self.home = bridge.home / folder
        self.home.mkdir(exist_ok=True)
        self.env = bridge.env | dsh_variables(self.home, url)
        self.process = None
        self._log = self.home / "dsh.log"
        self.set_keys(DEEPSEEK_API_KEY=KEY, GATEWAY_KEY=KEY)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()

    def set_keys(self, **keys):
        self._write(".credentials.yaml", keys)

    def set_settings(self, providers=None, **namespaces):
        self._write("settings.yaml", {"llm-pi-ai": {"providers": providers or {}}} | namespaces)

    def patch(self, *rows):
        """The arguments that lay these rows over a profile."""
        self._write("overlay.yml", rows)
        return "--patch", self.home / "overlay.yml"

    def run(self, *arguments):
        options = {"env": self.env, "cwd": self.bridge.home, "stdin": subprocess.DEVNULL, "timeout": 120}
        done = subprocess.run([*_DSH, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def add_bundle(self, profile="web"):
        folder = self.home / "bundle"
        if not folder.exists():
            assert self.bridge.run("bundle", folder, self.bridge.socket).returncode == 0
        self.run("plugin", "--profile", profile, "add", folder)
        return self

    def start(self, *arguments):
        """Boot the web profile, without waiting for it."""
        command = [*_DSH, "--profile", "web", *arguments, "--no-open", "--host", "127.0.0.1", "--port", "0"]
        with self._log.open("ab") as log:
            options = {"env": self.env, "cwd": self.bridge.home, "stdin": subprocess.DEVNULL}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def _write(self, name, content):
        draft = self.home / f"{name}.draft"
        draft.touch(0o600)
        draft.write_text(json.dumps(content))
        draft.replace(self.home / name)


class DrivenHost:
    """A bare llm service with plugins, run by tests/node/driven-host.mjs."""

    def __init__(self, bridge, *plugins, install="dsh"):
        command = [NODE, ROOT / "tests/node/driven-host.mjs", bridge.socket, *plugins]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, cwd=ROOT / "tests/node" / install, env=bridge.env, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def ask(self, command, **fields):
        print(json.dumps({"command": command} | fields), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return json.loads(answer)

    def generate(self, text, model="native:p:m", **fields):
        chunks = self.ask("stream", **{"model": model, "messages": [message(text)]} | fields)
        return read_reply("".join(f"{json.dumps(chunk)}\n" for chunk in chunks).encode())
