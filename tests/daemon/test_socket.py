import os
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from provider_bridge import BlockingClient, DaemonUnavailable, UnsafeSocket, private_socket
from provider_bridge.wire import ownership
from tests.support.bridge import COMMAND, eventually


def mode(path):
    return stat.S_IMODE(os.lstat(path).st_mode)


def private_folder(bridge):
    folder = Path(bridge.socket).parent
    folder.mkdir(0o700, parents=True)
    return folder


@pytest.mark.parametrize("umask", [0o000, 0o277])
def test_modes_whatever_the_umask(bridge, umask):
    bridge.start(umask=umask)
    assert [mode(os.path.dirname(bridge.socket)), mode(bridge.socket), mode(f"{bridge.socket}.up")] == [
        0o700,
        0o600,
        0o600,
    ]


@pytest.mark.parametrize(
    ("path", "told"),
    [
        ("run/llm.sock", "must be absolute"),
        ("{home}/a/../run/llm.sock", "Use {home}/run/llm.sock"),
        ("{home}/run//llm.sock", "must be normalised"),
        ("{home}/" + "é" * 42 + "/s", "at most 100 bytes"),
        ("{home}/link/run/llm.sock", "{home}/link is one. Use {home}/open/run/llm.sock"),
        ("{home}/open/llm.sock", "chmod 700 {home}/open"),
        ("{home}/file/llm.sock", "{home}/file is not one"),
    ],
)
def test_daemon_and_client_refuse_the_same_paths(bridge, path, told):
    path, told = path.format(home=bridge.home), told.format(home=bridge.home)
    (bridge.home / "open").mkdir()
    (bridge.home / "open").chmod(0o755)
    (bridge.home / "link").symlink_to("open")
    (bridge.home / "file").touch()
    done = bridge.run("serve", "--socket", path)
    assert (done.returncode, told in done.stderr) == (78, True), done.stderr
    with pytest.raises(UnsafeSocket) as caught:
        BlockingClient(path).health()
    assert told in str(caught.value) or not os.path.isabs(path)
    assert mode(bridge.home / "open") == 0o755
    assert not list((bridge.home / "open").iterdir())


def test_a_path_of_exactly_100_bytes(bridge):
    path = f"{bridge.home}/run/".ljust(100, "s")
    bridge.start("--socket", path)
    assert BlockingClient(path).catalog().models == []


def test_the_client_refuses_a_loosened_socket_and_explains_a_missing_one(bridge):
    with pytest.raises(DaemonUnavailable, match="provider-bridge serve"):
        bridge.client.health()
    bridge.start()
    os.chmod(bridge.socket, 0o666)
    with pytest.raises(UnsafeSocket, match="mode 0600"):
        bridge.client.health()


@pytest.mark.parametrize("suffix", ["", ".up"])
@pytest.mark.parametrize("occupant", ["file", "symlink", "live socket", "stale socket"])
def test_nothing_is_replaced(bridge, occupant, suffix):
    bridge.start().kill()  # leaves a record, which must not vouch for what takes the socket's place
    path = Path(bridge.socket + suffix)
    path.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        if occupant == "file":
            path.write_text("keep")
        elif occupant == "symlink":
            path.symlink_to("nowhere")
        else:
            other.bind(str(path))
        if occupant == "live socket":
            other.listen()
        before = path.lstat()
        done = bridge.run("serve")
    assert done.returncode != 0
    assert str(path) in done.stderr
    assert (path.lstat().st_ino, path.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_its_own_stale_socket_is_reclaimed(bridge):
    bridge.start().kill()
    assert os.path.exists(bridge.socket)
    assert bridge.start().client.catalog().models == []


def test_a_kill_between_binding_and_recording(bridge):
    private_folder(bridge)
    die_after_binding = (
        f"import os, {ownership.__name__} as ownership\n"
        "write = ownership._write\n"
        "ownership._write = lambda record, inode, made: os._exit(9) if inode else write(record, inode, made)\n"
        f"ownership.listen({bridge.socket!r}).__enter__()"
    )
    assert subprocess.run([sys.executable, "-c", die_after_binding]).returncode == 9
    assert os.path.exists(bridge.socket)
    assert bridge.start().client.catalog().models == []


def test_of_daemons_started_together_one_serves(bridge):
    pipe = subprocess.PIPE
    daemons = [subprocess.Popen([*COMMAND, "serve"], env=bridge.env, stdout=pipe, stderr=pipe) for _ in range(4)]
    try:
        eventually(lambda: [daemon.poll() for daemon in daemons].count(1) == 3, 30)
        [winner] = [daemon for daemon in daemons if daemon.poll() is None]
        assert winner.stdout.readline().startswith(b"Listening")
        assert bridge.client.catalog().models == []
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.communicate()


def test_stopping_removes_only_its_own_sockets(bridge):
    bridge.start()
    os.unlink(bridge.socket)
    Path(bridge.socket).write_text("someone else's")
    assert bridge.stop() == 0
    assert Path(bridge.socket).read_text() == "someone else's"
    assert not os.path.exists(f"{bridge.socket}.up")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_peer_of_another_uid_is_dropped(bridge):
    bridge.start()
    os.chmod(bridge.socket, 0o666)
    os.chmod(os.path.dirname(bridge.socket), 0o755)
    as_nobody = (
        "import os, socket; os.seteuid(65534); s = socket.socket(socket.AF_UNIX); s.connect('llm.sock');"
        "s.settimeout(10); print(s.recv(99))"
    )
    done = subprocess.run([sys.executable, "-c", as_nobody], cwd=os.path.dirname(bridge.socket), capture_output=True)
    assert done.stdout == b"b''\n"
    assert "another user" in bridge.log


def test_no_tcp_listener(served):
    served.host.generate("Hello")
    owned = {os.readlink(fd) for fd in Path(f"/proc/{served.process.pid}/fd").glob("*") if fd.exists()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    assert {row[3] for row in rows if f"socket:[{row[9]}]" in owned} == {"01"}  # established: the pooled connection


@pytest.mark.parametrize(
    ("folder", "folder_mode", "files", "is_ours"),
    [
        ("run", 0o755, ["llm.sock.lock", "llm.sock.up.lock"], True),
        ("run", 0o755, ["notes"], False),
        ("tmp", 0o1777, [], False),
        ("", 0o755, [], False),
    ],
)
def test_chmod_is_advised_only_for_the_sockets_own_directory(bridge, monkeypatch, folder, folder_mode, files, is_ours):
    monkeypatch.setenv("HOME", str(bridge.home))
    folder = bridge.home / folder
    folder.mkdir(exist_ok=True)
    folder.chmod(folder_mode)
    for name in files:
        (folder / name).touch()
    with pytest.raises(UnsafeSocket) as caught:
        private_socket.check_path(f"{folder}/llm.sock")
    wanted = (f"chmod 700 {folder}", None) if is_ours else (None, f"{folder}/lwui-provider/llm.sock")
    assert (caught.value.fix, caught.value.better_path) == wanted
    assert ("chmod" in str(caught.value)) == is_ours


@pytest.mark.parametrize(("start", "is_home"), [("~", True), ("$HOME", True), ("${HOME}", True), ("$K", False)])
def test_the_path_suggested_is_expanded_but_shows_no_secret(bridge, monkeypatch, start, is_home):
    monkeypatch.setenv("HOME", str(bridge.home))
    monkeypatch.setenv("K", "hunter2")
    with pytest.raises(UnsafeSocket) as caught:
        private_socket.check_spelling(f"{start}/run/llm.sock")
    assert caught.value.better_path == (f"{bridge.home}/run/llm.sock" if is_home else None)
    assert "hunter2" not in str(caught.value)
