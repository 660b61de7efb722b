"""The recipes of docs/clients.md that need Node, Claude Code or Codex, as they stand."""

import pytest

from tests.support.dsh import NODE
from tests.support.manual import ANSWER, recipe, set_up_recipes


@pytest.mark.parametrize(
    ("command", "answers"),
    [(recipe("-- claude"), 1), (recipe("-- codex"), 1), (recipe("node hello.mjs"), 2), ("node direct.mjs", 2)],
    ids=["Claude Code", "Codex", "SDKs under run", "SDKs on the socket"],
)
def test_a_client_recipe(bridge, endpoint, offline, node_modules, claude, codex, command, answers):
    (offline.cwd / "node_modules").symlink_to(node_modules)
    offline("git", "init")  # Codex works only in a repository
    bridge.env["PATH"] = f"{claude.parent}:{codex.parent}:{NODE.parent}:{bridge.env['PATH']}"
    set_up_recipes(bridge, endpoint, offline.cwd)
    done = offline("sh", "-c", command, timeout=120)
    assert (done.returncode, done.stdout.count(ANSWER)) == (0, answers), done.stdout + done.stderr
