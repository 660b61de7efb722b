import shutil
import socketserver
import sys
import threading
from pathlib import Path

import pytest

from tests.service.support import ORIGINAL
from tests.service.systemd import Manager, add_program
from tests.support.dsh import MODULES, NODE, Dsh


@pytest.fixture(autouse=True)
def programs(bridge):
    """All that is on the PATH, so that neither the real systemctl nor the user's dsh can be reached."""
    folder = bridge.home / "bin"
    folder.mkdir()
    for name in ("chmod", "mkdir", "rm"):
        (folder / name).symlink_to(shutil.which(name))
    add_program(folder, "provider-bridge", sys.executable, "-m", "provider_bridge")
    bridge.env["PATH"] = str(folder)
    return folder


@pytest.fixture
def manager(bridge, programs):
    with Manager(bridge.home, programs) as manager:
        yield manager


@pytest.fixture
def dsh(bridge, endpoint, programs):
    """The real one, also on the PATH."""
    add_program(programs, "dsh", NODE, MODULES / "@deepseek-ai/dsh/lib/bin.js")
    add_program(programs, "pnpm", NODE, MODULES / "pnpm/bin/pnpm.cjs")
    with Dsh(bridge, endpoint.url) as dsh:
        bridge.env |= dsh.env | {"PATH": str(programs)}
        yield dsh


@pytest.fixture
def original_plugin(bridge, dsh):
    """A package of that name in the web profile."""
    folder = bridge.home / "original"
    folder.mkdir()
    (folder / "package.json").write_text(f'{{"name": "{ORIGINAL}", "version": "0.1.1"}}')
    dsh.run("plugin", "--profile", "web", "add", folder)


class _BadRequest(socketserver.StreamRequestHandler):
    def handle(self):
        if self.connection.recv(4096):
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")


@pytest.fixture
def http_listener(bridge):
    """Holds the socket as the original plugin does. Closing it leaves the socket's file, as `kill -9` would."""
    Path(bridge.socket).parent.mkdir(0o700, parents=True)
    with socketserver.UnixStreamServer(bridge.socket, _BadRequest) as server:
        Path(bridge.socket).chmod(0o600)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
