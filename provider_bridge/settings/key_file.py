"""Reading keys.env. No message quotes any of it."""

import io
import os
import re
import shlex
import stat
from dataclasses import dataclass, field

_NAME = "[A-Za-z_][A-Za-z0-9_]*"


@dataclass
class KeyFile:
    values: dict[str, str] = field(default_factory=dict, repr=False)
    lines: dict[str, int] = field(default_factory=dict, repr=False)
    refusal: str | None = None  # why none of the file is used
    fix: str | None = None  # a command that ends the refusal
    line_error: str | None = None  # its first unreadable line; the others are used
    broken_names: set[str] = field(default_factory=set, repr=False)  # what the unreadable lines start with
    warnings: list[str] = field(default_factory=list)

    @property
    def problem(self) -> str | None:
        return self.refusal or self.line_error


def read_key_file(path: str) -> KeyFile:
    try:
        # Non-blocking, since opening a named pipe would wait for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return _refused(os.fstat(file.fileno()), path) or parse_keys(file.read().decode("utf-8-sig"), path)
    except (FileNotFoundError, NotADirectoryError):
        return KeyFile()
    except OSError as error:
        return KeyFile(refusal=f"{path}: cannot be read: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        line_error = f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8"
        return KeyFile(line_error=line_error, broken_names=_leading_names(error.object.decode(errors="replace")))


def _refused(status: os.stat_result, path: str) -> KeyFile | None:
    because = f"{path}: refused, because"
    if not stat.S_ISREG(status.st_mode):
        return KeyFile(refusal=f"{because} it is not a regular file")
    if status.st_uid != os.geteuid():
        return KeyFile(refusal=f"{because} another user owns it; replace it with a copy of your own")
    if status.st_mode & 0o077:
        mode, fix = stat.S_IMODE(status.st_mode), f"chmod 600 {shlex.quote(path)}"
        return KeyFile(refusal=f"{because} it is not private (mode {mode:04o}); run: {fix}", fix=fix)
    return None


def _leading_names(text: str) -> set[str]:
    return set(re.findall(rf"(?m)^[ \t]*(?:export[ \t]+)?({_NAME})", text))


def parse_keys(text: str, path: str) -> KeyFile:
    from dotenv.parser import parse_stream

    found = KeyFile()
    for name, value, original, failed in parse_stream(io.StringIO(text, newline=None)):
        line = original.line + original.string.removesuffix(original.string.lstrip()).count("\n")
        if name is None and not failed:
            continue
        if name is None or value is None or not re.fullmatch(_NAME, name):
            found.line_error = (
                found.line_error or f"{path}:{line}: this line is not NAME=value; check its name and its quotes"
            )
            found.broken_names |= _leading_names(original.string)  # an open quote takes in the lines after it
        elif value := value.strip():
            if name in found.values:
                found.warnings.append(f"{path}:{line}: this repeats the name on line {found.lines[name]}, and wins")
            found.values[name] = value
            found.lines[name] = line
    return found
