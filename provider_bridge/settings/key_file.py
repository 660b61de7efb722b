"""Reading keys.env. No message quotes any of it."""

import io
import os
import re
import shlex
import stat
from dataclasses import dataclass, field


@dataclass
class KeyFile:
    values: dict[str, str] = field(default_factory=dict, repr=False)
    lines: dict[str, int] = field(default_factory=dict, repr=False)
    refusal: str | None = None  # why none of the file is used
    fault: str | None = None  # its first unreadable line; the others are used
    warnings: list[str] = field(default_factory=list)


def read_key_file(path: str) -> KeyFile:
    try:
        # Non-blocking, since opening a named pipe would wait for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if refusal := _refusal(os.fstat(file.fileno()), path):
                return KeyFile(refusal=f"{path}: {refusal}")
            return _parse(file.read().decode("utf-8-sig"), path)
    except (FileNotFoundError, NotADirectoryError):
        return KeyFile()
    except OSError as error:
        return KeyFile(refusal=f"{path}: cannot be read: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        return KeyFile(fault=f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8")


def _refusal(status: os.stat_result, path: str) -> str | None:
    if not stat.S_ISREG(status.st_mode):
        return "refused, because it is not a regular file"
    if status.st_uid != os.geteuid():
        return "refused, because another user owns it; replace it with a copy of your own"
    if status.st_mode & 0o077:
        mode = stat.S_IMODE(status.st_mode)
        return f"refused, because it is not private (mode {mode:04o}); run: chmod 600 {shlex.quote(path)}"
    return None


def _parse(text: str, path: str) -> KeyFile:
    from dotenv.parser import parse_stream

    found = KeyFile()
    for name, value, original, failed in parse_stream(io.StringIO(text, newline=None)):
        line = original.line + original.string.removesuffix(original.string.lstrip()).count("\n")
        if name is None and not failed:
            continue
        if name is None or value is None or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            found.fault = found.fault or f"{path}:{line}: this line is not NAME=value; check its name and its quotes"
        elif value := value.strip():
            if name in found.values:
                found.warnings.append(f"{path}:{line}: this repeats the name on line {found.lines[name]}, and wins")
            found.values[name] = value
            found.lines[name] = line
    return found
