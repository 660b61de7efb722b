"""service.env, which holds the variables that are too secret for the unit. No message quotes any of it.

systemd reads it, by the rules for EnvironmentFile in systemd.exec(5). They are not a shell's or dotenv's, and systemd
starts the service whatever it made of a line. A base URL that got lost that way would send a gateway's key to the
public API. So only lines that every version of systemd reads as they were meant are accepted.
"""

import os
import re
from pathlib import Path

from provider_bridge.errors import SettingsError
from provider_bridge.settings import paths

_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)[ \t]*=(.*)")


def path() -> Path:
    return paths.config_dir() / "service.env"


def read() -> dict[str, str]:
    """The variables that systemd gives the service. Raises SettingsError at a line that it would drop or misread."""
    values: dict[str, str] = {}
    for number, line in enumerate(_lines(), 1):
        try:
            values |= _parse(line.decode(errors="surrogateescape").lstrip(" \t"))
        except ValueError as cause:
            raise SettingsError(f"{path()}:{number}: {cause}") from None
    return values


def _lines() -> list[bytes]:
    try:
        if os.path.lexists(path()) and not path().is_file():
            raise SettingsError(f"{path()}: systemd would skip it, because it is not a regular file")
        return path().read_bytes().splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SettingsError(f"{path()}: systemd would skip it, because it cannot be read: {error.strerror}") from None


def _parse(line: str) -> dict[str, str]:
    is_comment = line[:1] in "#;"  # or is empty
    if "\0" in line or not (is_comment or line.replace("\t", " ").isprintable()):
        raise ValueError("systemd would misread an invisible character here; save the file as UTF-8 without a BOM")
    if (len(line) - len(line.rstrip("\\"))) % 2:
        raise ValueError("systemd would join the next line to this one; remove the final backslash")
    if is_comment:
        return {}
    if assignment := _ASSIGNMENT.fullmatch(line):
        return {assignment[1]: _value(assignment[2])}
    advice = "remove `export`" if re.match(r"export\s", line) else "write it as NAME=value"
    raise ValueError(f"systemd would ignore this line; {advice}")


def _value(text: str) -> str:
    if single := re.fullmatch(r"\s*'([^']*)'\s*", text):
        return single[1]
    if double := re.fullmatch(r'\s*"((?:[^"\\]|\\.)*)"\s*', text):
        return re.sub(r'\\(["\\`$])', r"\1", double[1])
    if re.search(r"\s#", text):
        raise ValueError("systemd would keep the comment as part of the value; move it to a line of its own")
    if text.lstrip().startswith(("'", '"')):
        raise ValueError("systemd would misread the quotes; end the line with the quote that closes the value")
    return re.sub(r"\\(.)|\s+$", r"\1", text.lstrip())
