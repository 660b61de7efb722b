"""Replacing a file so that no reader ever sees half of it."""

import os
import shutil
import tempfile
from pathlib import Path


def replace(path: Path, text: str) -> None:
    """A symlink stays one, and the file keeps its mode and owner."""
    target = path.resolve()
    if target.exists():
        os.close(os.open(target, os.O_WRONLY))  # a rename would get past a file made read-only on purpose
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        if target.exists():
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise
