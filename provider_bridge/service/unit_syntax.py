"""How text goes into a unit file and stays text, by systemd.syntax(7), systemd.service(5) and systemd.exec(5)."""

import re
import shlex
from pathlib import Path

from provider_bridge.errors import SettingsError

# systemd refuses a program whose path has a quote or a backslash, but takes any argument.
_LAUNCHER = ["/bin/sh", "-c", 'exec "$@"', "sh"]


def command_line(command: list[str]) -> str:
    launcher = [] if re.fullmatch(r"[\w/.+@ -]+", command[0]) else _LAUNCHER
    return " ".join(_word(argument.replace("$", "$$")) for argument in (*launcher, *command))


def read_command_line(line: str) -> list[str]:
    """The reverse of `command_line`. Raises ValueError if a quote is left open."""
    words = [word.replace("%%", "%").replace("$$", "$") for word in shlex.split(line)]
    return words[len(_LAUNCHER) :] if words[: len(_LAUNCHER)] == _LAUNCHER else words


def assignment(name: str, value: str) -> str:
    return _word(f"{name}={value}")


def read_assignments(lines: list[str]) -> dict[str, str]:
    """The reverse of `assignment`. Raises ValueError if a quote is left open."""
    words = (word.replace("%%", "%") for line in lines for word in shlex.split(line))
    return dict(word.split("=", 1) for word in words if "=" in word)


def file_pattern(path: Path) -> str:
    """For EnvironmentFile, which takes no quotes but expands wildcards."""
    return re.sub(r"[\\*?\[]", r"\\\g<0>", _without_specifiers(str(path)))


def _word(text: str) -> str:
    if re.fullmatch(r"[\w/.:,=+@-]+", text):
        return text
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", _without_specifiers(text)) + '"'


def _without_specifiers(text: str) -> str:
    if not text.isprintable():
        raise SettingsError(f"A systemd unit holds only printable UTF-8, and {text!a} is not. Choose another.")
    return text.replace("%", "%%")
