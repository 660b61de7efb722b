"""The manual's links lead somewhere, its commands exist, and its recipes work."""

import re
import shlex
import subprocess

import click
import pytest

from provider_bridge import __version__
from provider_bridge.cli import main
from tests.support.bridge import ROOT
from tests.support.manual import ANSWER, DOCS, recipe, set_up_recipes, shell_commands

PAGES = [*ROOT.glob("*.md"), *DOCS.glob("*.md"), ROOT / "bundle_template/README.md"]
OUR_COMMAND = r"(?:.*\| )?provider-bridge (.*)"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_relative_link_resolves():
    def resolves(page, link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [(page.name, link) for page in PAGES for link in links(page) if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} <= set(links(ROOT / "README.md"))


def test_the_pages_that_the_code_names_exist():
    sources = (ROOT / "provider_bridge").rglob("*.py")
    named = {name for source in sources for name in re.findall(r"docs/([\w-]+\.md)", source.read_text())}
    assert named
    assert named <= {page.name for page in DOCS.iterdir()}


def test_the_changelog_starts_with_this_version():
    assert re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text())[1] == __version__


def test_every_command_line_parses():
    lines = [line for page in PAGES for line in shell_commands(page)]
    ours = [shlex.split(found[1], comments=True) for line in lines if (found := re.match(OUR_COMMAND, line))]
    assert ours
    for arguments in ours:
        command = main
        while isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        command.make_parser(click.Context(command)).parse_args(arguments)


@pytest.mark.parametrize(
    ("command", "answers"),
    [(recipe("python hello.py"), 2), ("python direct.py", 2), (recipe("curl"), 1)],
    ids=["SDKs under run", "SDKs on the socket", "curl"],
)
def test_a_client_recipe(bridge, endpoint, command, answers):
    set_up_recipes(bridge, endpoint, bridge.home)
    done = subprocess.run(
        command, shell=True, env=bridge.env, cwd=bridge.home, capture_output=True, text=True, timeout=90
    )
    assert (done.returncode, done.stdout.count(ANSWER)) == (0, answers), done.stderr
