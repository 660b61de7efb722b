"""A stand-in for the user's service manager, which really runs the unit's own lines. No test reaches a real one."""

import json
import os
import re
import shlex
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress

NAME = "provider-bridge.service"

_SYSTEMCTL = """\
import json, socket, sys
with socket.socket(socket.AF_UNIX) as manager:
    manager.connect(sys.argv[1])
    manager.sendall(json.dumps(sys.argv[2:]).encode() + b"\\n")
    status, output = json.load(manager.makefile())
print(output)
sys.exit(status)
"""


def add_program(folder, name, *command):
    (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    (folder / name).chmod(0o755)


class Unit:
    """A unit file, read by the rules in systemd's manual."""

    def __init__(self, text):
        self.lines = re.findall(r"(?m)^(\w+)=(.*)$", text)
        self.settings = dict(self.lines)

    def words(self, key):
        words = [word for name, value in self.lines if name == key for word in shlex.split(value)]
        return [re.sub("%(.)", lambda found: {"%": "%"}[found[1]], word) for word in words]

    @property
    def environment(self):
        return dict(word.split("=", 1) for word in self.words("Environment"))

    def command(self, key, **variables):
        def expand(word):
            if re.fullmatch(r"\$\w+", word):
                return variables.get(word[1:], "")
            return re.sub(r"\$(\$|\{\w+\})", lambda found: "$" if found[1] == "$" else "", word)

        return [expand(word) for word in self.words(key)]


class Service:
    """One run of a unit, with a real notify socket and a stream socket for its journal."""

    def __init__(self, unit, home, **variables):
        self.unit = unit
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        (home / "notify").unlink(missing_ok=True)
        self._notices.bind(str(home / "notify"))
        self._notices.settimeout(0.05)
        self._journal, stream = socket.socketpair()
        identity = os.fstat(stream.fileno())
        env = {
            "HOME": str(home),
            "NOTIFY_SOCKET": str(home / "notify"),
            "WATCHDOG_USEC": str(int(unit.settings["WatchdogSec"]) * 10**6),
            "JOURNAL_STREAM": f"{identity.st_dev}:{identity.st_ino}",
        }
        with stream:
            self.process = subprocess.Popen(
                unit.command("ExecStart"),
                env=env | unit.environment | variables,
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                umask=int(unit.settings["UMask"], 8),
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._notices.close()
        self._journal.close()

    def told(self, state):
        """The next notice that begins so; None if the process ends first."""
        for _ in range(600):
            has_ended = self.process.poll() is not None
            try:
                if (notice := self._notices.recv(4096).decode()).startswith(state):
                    return notice
            except TimeoutError:
                if has_ended:
                    return None
        raise AssertionError(f"never told {state}")

    def reload(self):
        subprocess.run(self.unit.command("ExecReload", MAINPID=str(self.process.pid)), check=True)

    def stop(self):
        self.process.terminate()
        return self.process.wait(int(self.unit.settings["TimeoutStopSec"]))

    def journal(self):
        """Its lines, once the process has ended."""
        with self._journal.makefile() as stream:
            return stream.read().splitlines()


class Manager:
    """Puts a `systemctl` in `programs`. Like the real manager, it runs the unit as it last read it."""

    def __init__(self, home, programs):
        self.unit_file = home / ".config/systemd/user" / NAME
        self.link = self.unit_file.parent / "default.target.wants" / NAME
        self.service = None
        self.answers = True
        self.verbs = []
        self._home, self._loaded = home, None
        self._server = socketserver.UnixStreamServer(str(home / "manager"), self._serve)
        add_program(programs, "systemctl", sys.executable, "-IS", "-c", _SYSTEMCTL, home / "manager")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.stop()

    def show(self, *_):
        status = self.service.process.poll() if self.service else 0
        return (
            f"ActiveState={'active' if status is None else 'failed' if status else 'inactive'}\n"
            f"UnitFileState={'enabled' if self.link.is_symlink() else 'disabled'}\n"
            f"NeedDaemonReload={'yes' if self._loaded not in (None, self._on_disk()) else 'no'}"
        )

    def daemon_reload(self):
        self._loaded = self._on_disk()

    def enable(self, path):
        self.link.parent.mkdir(exist_ok=True)
        self.link.symlink_to(path)

    def disable(self, _):
        shutil.rmtree(self.link.parent, ignore_errors=True)

    def restart(self, _):
        self.stop()
        self.service = Service(Unit(self._loaded or self._on_disk()), self._home)
        if not self.service.told("READY=1"):
            raise OSError(f"Job for {NAME} failed because the control process exited with error code.")

    def stop(self, *_):
        if self.service:
            with self.service:
                self.service.stop()
        self.service = None

    reset_failed = stop

    def _on_disk(self):
        with suppress(FileNotFoundError):
            return self.unit_file.read_text()

    def _serve(self, connection, *_):
        with connection.makefile() as stream:
            scope, verb, *arguments = json.loads(stream.readline())
        try:
            if scope != "--user" or not self.answers:
                raise OSError("Failed to connect to bus: No medium found")
            self.verbs += [verb] if verb != "show" else []
            answer = 0, getattr(self, verb.replace("-", "_"))(*arguments) or ""
        except OSError as error:
            answer = 1, str(error)
        connection.sendall(json.dumps(answer).encode())
