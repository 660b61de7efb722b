"""What a check reports."""

import shlex
from pathlib import Path
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "fault"]
    message: str
    fix: str | None = None  # a shell command

    def as_json(self) -> dict[str, str | None]:
        return {"check": self.check, "status": self.status, "message": self.message, "mend": self.fix}


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "warning", message, fix)


def fault(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "fault", message, fix)


def has_fault(findings: list[Finding]) -> bool:
    return any(finding.status == "fault" for finding in findings)


def edit(path: Path | str) -> str:
    return f"${{EDITOR:-vi}} {shlex.quote(str(path))}"


def edit_private(path: Path) -> str:
    """An editor would create the file with a mode that is refused."""
    return edit(path) if path.exists() else f"(umask 077; mkdir -p {shlex.quote(str(path.parent))}; {edit(path)})"
