"""Installs the real programs that the acceptance tests drive. Each is installed once, when a test first needs it.

They go in .cache/acceptance, or in $ACCEPTANCE_CACHE. `python -m acceptance.installing` installs them all.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("ACCEPTANCE_CACHE") or HERE.parent / ".cache/acceptance").absolute()

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NODE_PACKAGES = [
    "@anthropic-ai/claude-code@2.1.358",
    "@anthropic-ai/sdk@1.25",
    "@openai/codex@0.177.4",
    "llmprobe@0.6.12",
    "openai@7.83",
    "undici@7",
]


def install(name, *commands):
    """Run the commands in the cache's folder `name`, unless the same ones have already succeeded there."""
    folder, stamp = CACHE / name, CACHE / f"{name}.installed"
    recipe = repr(commands).replace(str(HERE), "").replace(sys.executable, "python")  # the same in every checkout
    CACHE.mkdir(parents=True, exist_ok=True)
    with stamp.open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        if stamp.read_text() != recipe:
            record.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for command in commands:
                subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
            record.write(recipe)
    return folder


def from_conda_forge(name, package):
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", "./env", "--channel", "conda-forge", package]
    return install(name, command) / "env/bin"


def llama_server():
    return from_conda_forge("llama.cpp", "llama.cpp=*=cpu*") / "llama-server"


def ollama():
    return from_conda_forge("ollama", "ollama=*=cpu*") / "ollama"


def smol_gguf():
    folder = install(
        "smol",
        [sys.executable, "-m", "venv", "venv"],
        ["venv/bin/pip", "install", "--quiet", "gguf", "huggingface_hub"],
        ["venv/bin/python", str(HERE / "to_gguf.py"), MODEL, "smol.gguf"],
    )
    return folder / "smol.gguf"


def from_npm(name, packages):
    command = ["npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", *packages]
    return install(name, command) / "node_modules"


def node_modules():
    """Claude Code, Codex, llmprobe, and OpenAI's and Anthropic's SDKs with undici."""
    return from_npm("node", NODE_PACKAGES)


def vercel_sdk():
    return from_npm("vercel", ["ai@7.1", "@ai-sdk/openai@4.0", "@ai-sdk/anthropic@4.0", "undici@7"])


if __name__ == "__main__":
    for installer in (node_modules, vercel_sdk, llama_server, smol_gguf, ollama):
        print(installer(), flush=True)
