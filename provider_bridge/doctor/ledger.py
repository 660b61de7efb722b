"""Inspects a ledger that the daemon cannot write, to choose the command that fixes it."""

import shlex
import sqlite3
from contextlib import closing

from provider_bridge.service.target import Target
from provider_bridge.settings import paths
from provider_bridge.usage import database


def fix(target: Target) -> str:
    folder = shlex.quote(str(paths.state_dir()))
    moving = f'mv {folder}/{database.FILE_NAME}* "$(mktemp -d {folder}/old-ledger-XXXXXX)"'  # with its side files
    making_room = f"chmod -R u+rwX {folder} && df -h {folder}"
    try:
        with closing(database.connect(paths.state_dir() / database.FILE_NAME, "ro", timeout=1)) as db:
            database.version_of(db)
            is_sound = db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except database.NewerLedger:
        return target.command("install")  # once the package is upgraded
    except database.LedgerError:
        return moving
    except sqlite3.Error as error:
        is_sound = not database.is_damage(error)
    return making_room if is_sound else moving
