"""Installed copies work outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.bridge import commit_copy_of_checkout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_writes_a_bundle(bridge, tmp_path, origin):
    repository = commit_copy_of_checkout(tmp_path / "repository")
    requirement = f"git+file://{repository}"
    if origin == "wheel":  # by way of the source distribution, which must be whole too
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, repository], check=True)
        [requirement] = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)
    os.rename(repository, tmp_path / "gone")

    def run(*arguments):
        command = [tmp_path / "venv/bin/provider-bridge", *arguments]
        return subprocess.check_output(command, env=bridge.env, cwd=bridge.home, text=True)

    assert "[echo] Hello" in run("demo")
    run("bundle", "out", bridge.socket)
    assert (bridge.home / "out/provider.js").exists()
    run("usage", "--html", "usage.html")
    assert "<html" in (bridge.home / "usage.html").read_text()
