"""The daemon keeps serving, whatever happens to its terminal, its standard streams or its socket's directory."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from provider_bridge import BridgeError
from tests.support.bridge import COMMAND, eventually, route


def is_serving(bridge):
    try:
        return bridge.client.health().enabled
    except BridgeError:
        return False


def test_an_unread_terminal_stalls_no_call(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url)})
    screen, terminal = pty.openpty()
    noisy = (
        "from provider_bridge import journal, private_socket\n"
        "check = private_socket.peer_of\n"
        "private_socket.peer_of = lambda sock: [journal.info('x' * 3000) for _ in range(50)] and check(sock)\n"
        "from provider_bridge.cli import main; main()"
    )
    bridge.process = subprocess.Popen(
        [COMMAND[0], "-c", noisy, "serve"], env=bridge.env, stdout=subprocess.PIPE, stderr=terminal
    )
    try:
        assert bridge.process.stdout.readline().startswith(b"Listening")
        for _ in range(30):
            assert bridge.client.health().ready
        os.set_blocking(screen, False)
        shown = bytearray()

        def read_until_the_loss_is_reported():
            bridge.client.health()
            for _ in range(1000):
                try:
                    shown.extend(os.read(screen, 1 << 16))
                except BlockingIOError:
                    break
            return b"log lines were dropped" in shown

        eventually(read_until_the_loss_is_reported, 30)
        assert bridge.stop() == 0  # with the terminal full again
    finally:
        os.close(screen)
        os.close(terminal)


@pytest.mark.parametrize("closed", [">&-", "2>&-"])
def test_closed_standard_streams_leave_the_lock_files_alone(bridge, closed):
    shell = ["sh", "-c", f'exec "$@" {closed}', "sh"]
    bridge.process = subprocess.Popen([*shell, *COMMAND, "serve", "--demo"], env=bridge.env, stdout=subprocess.PIPE)
    eventually(lambda: is_serving(bridge), 30)
    bridge.client.complete("This is logged.", model="demo/echo")
    bridge.kill()
    for suffix in (".lock", ".up.lock"):
        assert Path(bridge.socket + suffix).read_text().replace(" ", "").strip().isdecimal()
    assert is_serving(bridge.start())


def test_a_deleted_directory_is_made_again_and_running_calls_go_on(served):
    with served.client.stream("tokens=5 pace=200 word=a", model="p/m") as stream:
        shutil.rmtree(served.home / ".dsh")
        eventually(lambda: is_serving(served) and os.path.exists(f"{served.socket}.up"))
        assert stream.reply().text == " a" * 5
    assert "Another provider-bridge" in served.run("serve").stderr
    assert served.stop() == 0
    assert not os.path.exists(served.socket)


def test_a_path_that_is_taken_meanwhile_is_left_alone_until_it_is_free(served):
    other = served.home / "other"
    other.write_text("keep")
    other.replace(served.socket)
    eventually(lambda: "cannot listen" in served.log)
    assert Path(served.socket).read_text() == "keep"
    os.unlink(served.socket)
    eventually(lambda: is_serving(served))
    assert served.log.count("cannot listen") == 1


def test_the_daemon_collects_garbage_though_other_commands_do_not(bridge):
    script = (
        "import gc; from provider_bridge import __main__, daemon\n"
        "daemon.serve = lambda *_: print(gc.isenabled())\n"
        "__main__.main()"
    )
    assert subprocess.check_output([COMMAND[0], "-c", script, "serve"], env=bridge.env) == b"True\n"
