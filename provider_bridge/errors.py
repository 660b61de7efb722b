"""The errors that users meet. Each message names its cause and holds no key or conversation text."""

from collections.abc import Iterator
from contextlib import contextmanager


class BridgeError(Exception):
    """The base of them all. The command line prints the message and exits with `exit_status`."""

    code = "BRIDGE_ERROR"
    exit_status = 1

    def __init__(self, message: str, *, fix: str | None = None) -> None:
        super().__init__(message)
        self.fix = fix  # a shell command that fixes the problem, or helps to

    def __reduce__(self) -> tuple[object, ...]:
        # By default, unpickling passes `args` to __init__, which in most subclasses takes something else.
        return Exception.__new__, (type(self), *self.args), vars(self)


class SettingsError(BridgeError):
    """A mistake that only a person can fix."""

    code = "INVALID_SETTINGS"
    exit_status = 78  # EX_CONFIG, on which the systemd unit does not restart

    def __init__(self, message: str, *, fix: str | None = None, origin: str | None = None) -> None:
        super().__init__(message, fix=fix)
        self.origin = origin  # where a wrong value came from: `file:line`, or the name of a variable or an option


class UnsafeSocket(SettingsError):
    """The socket's path, owner or mode breaks a rule."""

    code = "UNSAFE_SOCKET"

    def __init__(self, message: str, *, fix: str | None = None, better_path: str | None = None) -> None:
        super().__init__(message, fix=fix)
        self.better_path = better_path


class SocketInUse(BridgeError):
    """Something else holds the socket's path."""

    code = "SOCKET_IN_USE"


class DaemonUnavailable(BridgeError):
    """No daemon answers on the socket, or it went away."""

    code = "DAEMON_UNAVAILABLE"


@contextmanager
def os_error_as(message: str) -> Iterator[None]:
    """Turn an OSError into a BridgeError with this message, followed by the system's reason."""
    try:
        yield
    except OSError as error:
        raise BridgeError(f"{message}: {error.strerror}.") from None
