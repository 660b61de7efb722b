"""Real model servers and real clients. `bridge`, `endpoint` and `served` are the fixtures of tests/."""

import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import pytest

from acceptance import installing
from tests.conftest import bridge as bridge
from tests.conftest import endpoint as endpoint
from tests.conftest import served as served
from tests.support.bridge import eventually, route
from tests.support.dsh import NODE, Dsh, gateway


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
        return True
    return False


@contextmanager
def serving(command, ready_url, home, **variables):
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", **variables}
    with (home / "server.log").open("wb") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as server:
        try:
            eventually(lambda: answers(ready_url), 120)
            yield env
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def llama_cpp(tmp_path_factory):
    """The base URL, with /v1, of llama.cpp serving SmolLM2 as `smol`, with a context of 2,048 tokens."""
    port = free_port()
    command = [installing.llama_server(), "--model", installing.smol_gguf(), "--alias", "smol", "--ctx-size", "2048"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1", "--temp", "0"]
    command += ["--offline", "--no-ui"]
    with serving(command, f"http://127.0.0.1:{port}/health", tmp_path_factory.mktemp("llama.cpp")):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def smol(request, bridge, llama_cpp):
    """Serves llama.cpp's model as p/smol. The parameter is the API of a direct route, or "dsh"."""
    models = [{"id": "smol", "maxTokens": 128}]
    if request.param != "dsh":
        yield bridge.configure({"p": route(llama_cpp, api=request.param, models=models)}).start()
        return
    with Dsh(bridge, llama_cpp) as dsh:
        dsh.set_settings({"p": gateway(llama_cpp, models=models)})
        bridge.start()
        dsh.add_bundle().start()
        eventually(lambda: "p/smol" in bridge.model_ids(), 60)
        yield bridge


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """The base URL, without /v1, of Ollama serving SmolLM2 as `smol:latest`, with a context of 512 tokens."""
    program, home, host = installing.ollama(), tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    parameters = "PARAMETER num_thread 1\nPARAMETER num_ctx 512\nPARAMETER temperature 0\n"
    (home / "Modelfile").write_text(f"FROM {installing.smol_gguf()}\n{parameters}")
    with serving([program, "serve"], f"http://{host}/api/version", home, OLLAMA_HOST=host, OLLAMA_NO_CLOUD="1") as env:
        subprocess.run([program, "create", "smol"], cwd=home, env=env, check=True, capture_output=True)
        yield f"http://{host}"


@pytest.fixture(scope="session")
def node_modules():
    return installing.node_modules()


@pytest.fixture(scope="session")
def claude(node_modules):
    [program] = node_modules.glob("@anthropic-ai/claude-code-linux-*[46]/claude")  # x64 or arm64, and not musl
    return program


@pytest.fixture(scope="session")
def codex(node_modules):
    [program] = node_modules.glob("@openai/codex-linux-*/vendor/*/bin/codex")
    return program


@pytest.fixture(scope="session")
def llmprobe(node_modules):
    """The start of its command line. Add a URL and `-m MODEL`."""
    script = node_modules / "llmprobe/bin/dist/llmprobe.mjs"
    return [NODE, script, "--no-bench", "--no-save", "--no-color"]


@pytest.fixture
def offline(bridge):
    """Runs a command to its end in the bridge's scratch home, in a network namespace that has only its own loopback.

    The daemon's socket is a file, so it can still be reached there: `offline(*COMMAND, "run", "--", claude, ...)`.
    """
    project = bridge.home / "project"
    project.mkdir()

    def run(*command, timeout=300, **variables):
        isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        env = bridge.env | {"PATH": f"{bridge.env['PATH']}:/usr/sbin:/sbin"} | variables
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": timeout}
        return subprocess.run([*isolated, *map(str, command)], env=env, cwd=project, **options)

    run.cwd = project
    return run
