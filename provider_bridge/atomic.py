"""Writing files so that no reader ever sees half of one."""

import os
import shutil
import tempfile
from pathlib import Path


def replace(path: Path, content: str | bytes) -> None:
    """A symlink stays one, and the file keeps its mode and owner. A new file gets mode 0600."""
    target = path.resolve()
    if target.exists():
        os.close(os.open(target, os.O_WRONLY))  # a rename would get past a file made read-only on purpose
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(descriptor)
        if target.exists():
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise


def create_folder(folder: Path, files: dict[str, bytes]) -> None:
    draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=f".{folder.name}."))
    try:
        for name, content in files.items():
            (draft / name).write_bytes(content)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
