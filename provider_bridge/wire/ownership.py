"""Creates the daemon's sockets, and replaces a stale one only if a daemon made it.

Beside each socket is a lock file. Its lock keeps a second daemon out; its text records which socket we made.
"""

import fcntl
import os
import shlex
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from provider_bridge import private_socket
from provider_bridge.errors import SocketInUse, UnsafeSocket

_NOT_BOUND_YET = 0
_BIND_NANOSECONDS = 1_000_000_000


class Listener:
    """A private socket that can be bound again. Closing it removes its file, if that is still ours."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._owned = ExitStack()

    def bind(self) -> None:
        self.close()
        private_socket.check_directory(self.path)
        try:
            with _umask(0o077):
                os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            private_socket.check_directory(self.path)
            self.socket = self._owned.enter_context(_own(self.path))
            self._made = self._inodes()
        except OSError as error:
            raise UnsafeSocket(f"Cannot create {error.filename or self.path}: {error.strerror}.") from None

    def is_in_place(self) -> bool:
        """Whether the path still leads to our socket, with our lock file beside it."""
        try:
            return self._inodes() == self._made
        except OSError:
            return False

    def close(self) -> None:
        self._owned.close()

    def _inodes(self) -> list[int]:
        """No other file can get these numbers while we hold both open."""
        return [os.lstat(self.path + suffix).st_ino for suffix in ("", private_socket.LOCK_SUFFIX)]


@contextmanager
def listen(path: str) -> Iterator[tuple[Listener, Listener]]:
    """The public socket and the DSH link's."""
    private_socket.check_spelling(path)
    with closing(Listener(path)) as public, closing(Listener(path + private_socket.LINK_SUFFIX)) as link:
        public.bind()
        link.bind()
        yield public, link


def is_ours(path: str) -> bool:
    """Whether a daemon made the socket that is there, so that the next one would replace it."""
    try:
        with ExitStack() as stack:
            record = os.open(path + private_socket.LOCK_SUFFIX, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, record)
            return _is_recorded(os.lstat(path), record)
    except OSError:
        return False


@contextmanager
def _own(path: str) -> Iterator[socket.socket]:
    with _locked(path) as record, socket.socket(socket.AF_UNIX) as listener:
        _reclaim(path, record)
        _write(record, _NOT_BOUND_YET, time.time_ns())  # in case we are killed before the next record
        with _umask(0o177):
            listener.bind(path)
        try:
            made = os.lstat(path)
            _write(record, made.st_ino, made.st_mtime_ns)
            os.fsync(record)  # the socket file outlives a power cut, so its record must
            listener.listen(socket.SOMAXCONN)
            listener.setblocking(False)
            yield listener
        finally:
            if os.path.lexists(path) and _is_recorded(os.lstat(path), record):
                os.unlink(path)


@contextmanager
def _locked(path: str) -> Iterator[int]:
    with _umask(0o177):
        record = os.open(path + private_socket.LOCK_SUFFIX, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        try:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SocketInUse(f"Another provider-bridge is serving {path}. Stop it, or use another --socket.") from None
        yield record
    finally:
        os.close(record)


def _reclaim(path: str, record: int) -> None:
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return
    if not stat.S_ISSOCK(found.st_mode):
        kind = "a symlink" if stat.S_ISLNK(found.st_mode) else "not a socket"
        raise UnsafeSocket(f"{path} is {kind}, and is never replaced. Move it away, or choose another path.")
    if _is_live(path):
        raise SocketInUse(
            f"Another program is listening on {path}. Stop it, or use another --socket. "
            "If it is DSH's @libre-webui/dsh-native-provider, remove that plugin."
        )
    if not _is_recorded(found, record):
        raise UnsafeSocket(
            f"{path} is a stale socket that this daemon did not make. If nothing needs it, run: rm {shlex.quote(path)}"
        )
    os.unlink(path)


def _is_live(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            return False
        except BlockingIOError:
            pass  # its queue is full
        return True


def _write(record: int, inode: int, made_ns: int) -> None:
    os.pwrite(record, b"%020d %020d\n" % (inode, made_ns), 0)


def _is_recorded(found: os.stat_result, record: int) -> bool:
    try:
        inode, made_ns = map(int, os.pread(record, 42, 0).split())
    except ValueError:
        return False
    if inode == _NOT_BOUND_YET:
        return abs(found.st_mtime_ns - made_ns) < _BIND_NANOSECONDS
    return (found.st_ino, found.st_mtime_ns) == (inode, made_ns)  # inode numbers alone are reused at once


@contextmanager
def _umask(mask: int) -> Iterator[None]:
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)
