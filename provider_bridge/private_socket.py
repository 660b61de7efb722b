"""Checks on a socket's path, owner and permissions, shared by the daemon and its clients."""

import os
import shlex
import socket
import stat
import struct

from provider_bridge.errors import DaemonUnavailable, UnsafeSocket

PATH_BYTES = 100  # leaves room for LINK_SUFFIX in a socket address, which holds 107
LINK_SUFFIX = ".up"
LOCK_SUFFIX = ".lock"


def check_spelling(path: str) -> None:
    """Check the path as text, without touching the file system."""
    if not path.isprintable():
        raise UnsafeSocket(f"The socket path must be printable UTF-8, and {path!a} is not. Choose another.")
    if not os.path.isabs(path):
        raise _wrong_path(f"The socket path must be absolute, and {path!r} is not.", _made_absolute(path))
    normalised = "/" + os.path.normpath(path).lstrip("/")
    if path != normalised:
        raise _wrong_path(f"The socket path must be normalised, and {path!r} is not.", normalised)
    if (size := len(path.encode())) > PATH_BYTES:
        raise UnsafeSocket(
            f"The socket path must be at most {PATH_BYTES} bytes, and {path} has {size}. Choose a shorter one."
        )


def check_path(path: str) -> None:
    check_spelling(path)
    check_directory(path)


def check_directory(path: str) -> None:
    """Check the socket's directory. One that does not exist yet passes."""
    directory = os.path.dirname(path)
    part = path
    while (part := os.path.dirname(part)) != "/":
        if os.path.islink(part):
            physical = os.path.join(os.path.realpath(directory), os.path.basename(path))
            raise _wrong_path(f"The socket path must not pass through a symlink, and {part} is one.", physical)
    try:
        found = os.stat(directory)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UnsafeSocket(f"Cannot use {directory} for the socket: {error.strerror}. Choose another.") from None
    if not stat.S_ISDIR(found.st_mode):
        raise UnsafeSocket(f"The socket must be in a directory, and {directory} is not one. Choose another path.")
    _check_owner("The socket's directory", directory, found)
    if (mode := stat.S_IMODE(found.st_mode)) != 0o700:
        cause = f"The socket's directory must have mode 0700, and {directory} has {mode:04o}."
        if _is_for_the_socket_alone(path, mode):
            raise _wrong_mode(cause, directory, 0o700)
        inner = os.path.join(directory, "lwui-provider", os.path.basename(path))
        raise _wrong_path(f"{cause} The socket needs a directory of its own.", inner)


def check_socket(path: str) -> None:
    """Check the path, the directory and the socket. Raises FileNotFoundError if the socket is missing."""
    check_path(path)
    found = os.lstat(path)
    if not stat.S_ISSOCK(found.st_mode):
        raise UnsafeSocket(f"{path} is not a socket. Move it away, or choose another path.")
    _check_owner("The socket", path, found)
    if (mode := stat.S_IMODE(found.st_mode)) != 0o600:
        raise _wrong_mode(f"The socket must have mode 0600, and {path} has {mode:04o}.", path, 0o600)


def _check_owner(what: str, path: str, found: os.stat_result) -> None:
    if found.st_uid != os.geteuid():
        raise UnsafeSocket(
            f"{what} must be yours, and {path} belongs to uid {found.st_uid}. Choose a directory of your own."
        )


def _is_for_the_socket_alone(path: str, directory_mode: int) -> bool:
    """We advise chmod only for a directory that holds nothing else, so that nobody loses access to other files."""
    directory, name = os.path.split(path)
    if directory_mode & stat.S_ISVTX or directory == os.path.realpath(os.path.expanduser("~")):
        return False
    ours = {name + link + lock for link in ("", LINK_SUFFIX) for lock in ("", LOCK_SUFFIX)}
    try:
        return ours.issuperset(os.listdir(directory))
    except OSError:
        return False


def _made_absolute(relative: str) -> str | None:
    """A leading variable is expanded only to a directory, since any other value may be a secret."""
    if not relative.startswith(("~", "$")):
        return os.path.abspath(relative)
    head, _, rest = relative.partition("/")
    folder = os.path.expandvars(os.path.expanduser(head))
    return os.path.abspath(f"{folder}/{rest}") if os.path.isabs(folder) and os.path.isdir(folder) else None


def _wrong_path(cause: str, better: str | None) -> UnsafeSocket:
    if better is None or len(os.fsencode(better)) > PATH_BYTES:
        return UnsafeSocket(f"{cause} Choose another.")
    return UnsafeSocket(f"{cause} Use {better}.", better_path=better)


def _wrong_mode(cause: str, path: str, mode: int) -> UnsafeSocket:
    fix = f"chmod {mode:o} {shlex.quote(path)}"
    return UnsafeSocket(f"{cause} Run: {fix}", fix=fix)


def peer_of(sock: socket.socket) -> tuple[int, int]:
    """The process id and the user id at the other end."""
    return struct.unpack_from("iI", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))  # struct ucred


def connect(path: str) -> socket.socket:
    """A blocking connection, once the socket's path, permissions and listener have been checked."""
    sock = socket.socket(socket.AF_UNIX)
    try:
        check_socket(path)
        sock.connect(path)
        if peer_of(sock)[1] != os.geteuid():
            raise UnsafeSocket(f"Another user's process is listening on {path}. Choose another path.")
    except BaseException as error:
        sock.close()
        if isinstance(error, OSError):
            message = f"No daemon is listening on {path} ({error.strerror}). Start it: provider-bridge serve"
            raise DaemonUnavailable(message) from None
        raise
    return sock
