"""What `doctor` and `host check` report. A fault makes the command exit 1, and a warning does not."""

import shlex
from pathlib import Path
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "fault"]
    message: str
    fix: str | None = None  # a shell command


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, fix: str | None = None) -> Finding:
    return Finding(check, "warning", message, fix)


def fault(check: str, message: str, fix: str | None = None) -> Finding:
    return Finding(check, "fault", message, fix)


def has_fault(findings: list[Finding]) -> bool:
    return any(finding.status == "fault" for finding in findings)


def edit(path: Path | str) -> str:
    return f"${{EDITOR:-vi}} {shlex.quote(str(path))}"


def edit_private(path: Path) -> str:
    """For a file that must be private, which an editor would create readable by others."""
    return edit(path) if path.exists() else f"(umask 077; mkdir -p {shlex.quote(str(path.parent))}; {edit(path)})"
