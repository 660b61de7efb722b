import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

SHOW_AND_WAIT = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)), flush=True); input()"]


class Running:
    """A command under `run` that has shown its environment, and exits on a line of input."""

    def __init__(self, process):
        self.process = process
        self.env = json.loads(process.stdout.readline())
        self.token = self.env["OPENAI_API_KEY"]
        self.address = ("127.0.0.1", urlsplit(self.env["OPENAI_BASE_URL"]).port)

    def connect(self):
        return socket.create_connection(self.address, timeout=20)

    def is_listening(self):
        try:
            self.connect().close()
        except ConnectionError:
            return False
        return True


@pytest.fixture
def start(bridge):
    """Starts a command line that ends in SHOW_AND_WAIT, and kills it after the test."""
    with ExitStack() as stack:

        def start(*launcher, **popen):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen([*launcher, *SHOW_AND_WAIT], env=bridge.env, **pipes, **popen)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Running(process)

        yield start
