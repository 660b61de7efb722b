"""The manual's code blocks, and a home in which its client recipes run as they stand."""

import re
import sys
from pathlib import Path

from tests.support.bridge import ROOT, route

DOCS = ROOT / "docs"
ANSWER = "Hello from the provider."


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def shell_commands(page):
    return [line for block in code_blocks(page, "sh") for line in re.split(r"(?<!\\)\n", block.strip())]


def recipe(words):
    """The one shell command on the clients page that has these words."""
    [command] = [command for command in shell_commands(DOCS / "clients.md") if words in command]
    return command


def set_up_recipes(bridge, endpoint, folder):
    """Serve the model that the page names, and save each script in `folder` under the name on its first line."""
    for script in code_blocks(DOCS / "clients.md", "(?:python|js)"):
        (folder / script.split()[1]).write_text(script)
    endpoint.respond = lambda exchange: exchange.say(ANSWER)
    bridge.env["PATH"] = f"{Path(sys.executable).parent}:{bridge.env['PATH']}"
    bridge.configure({"deepseek": route(endpoint.url, models=[{"id": "deepseek-flash"}])}).start()
