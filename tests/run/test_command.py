"""`provider-bridge run` as a user meets it."""

import json
import os
import signal
import subprocess
import sys
import tomllib

import pytest

from provider_bridge.protocol.catalog import Model
from provider_bridge.run.programs import command_line, environment
from tests.support.bridge import COMMAND, Bridge, eventually, route

RUN = [*COMMAND, "run"]
MODEL = Model("p", 'a "quoted"/model', "name", "name", context_window=64_000, default_max_tokens=8000)


@pytest.fixture(scope="module")
def two_models():
    with Bridge() as bridge:
        yield bridge.configure({"p": route("http://127.0.0.1:9/v1", models=[{"id": "m"}, {"id": "n"}])}).start()


@pytest.fixture
def bridge(two_models):
    return two_models


def test_real_keys_and_other_destinations_are_replaced(bridge, start, monkeypatch):
    planted = [
        *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE", "CODEX_API_KEY"),
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
        *(
            "ANTHROPIC_UNIX_SOCKET",
            "ANTHROPIC_DEFAULT_HAIKU_MODEL",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_USE_VERTEX",
        ),
    ]
    monkeypatch.setattr(bridge, "env", bridge.env | dict.fromkeys(planted, "planted") | {"NO_PROXY": "a", "KEPT": "b"})
    env, other = (start(*RUN, "-m", "p/n", "--").env for _ in range(2))
    assert "planted" not in env.values()
    assert env["OPENAI_API_KEY"] == env["ANTHROPIC_API_KEY"] == env["ANTHROPIC_AUTH_TOKEN"] != other["OPENAI_API_KEY"]
    assert env["OPENAI_BASE_URL"] == env["ANTHROPIC_BASE_URL"] + "/v1"
    assert env["ANTHROPIC_MODEL"] == env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == env["OPENAI_MODEL"] == "p/n"
    assert (env["no_proxy"], env["NO_PROXY"], env["KEPT"]) == ("a,127.0.0.1", "a,127.0.0.1", "b")


@pytest.mark.parametrize("ending", ["exit", signal.SIGKILL])
def test_the_port_closes_with_the_command(start, ending):
    running = start(*RUN)
    assert running.is_listening()
    running.process.communicate(b"\n") if ending == "exit" else running.process.send_signal(ending)
    eventually(lambda: not running.is_listening())  # a killed command has not been waited for yet


def test_job_control_signals_reach_only_the_command(start):
    running = start(*RUN, process_group=0, stderr=subprocess.DEVNULL)
    os.killpg(running.process.pid, signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(running.process.pid, os.WUNTRACED)[1])
    with running.connect() as caller:
        caller.sendall(b"GET /v1/models HTTP/1.1\r\n\r\n")
        assert caller.recv(99).startswith(b"HTTP/1.1 401")
    os.killpg(running.process.pid, signal.SIGCONT)
    os.killpg(running.process.pid, signal.SIGINT)
    assert running.process.wait(20) == -signal.SIGINT


def test_the_command_runs_as_if_it_were_started_directly(bridge):
    done = bridge.run("run", "sh", "-c", 'cat; echo "$0" >&2; exit 7', "--model", input="piped")
    assert (done.returncode, done.stdout, done.stderr) == (7, "piped", "--model\n")
    assert bridge.run("run", "--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    childless = bridge.run("run", "--", sys.executable, "-c", "import os; os.wait()", timeout=20)
    assert "ChildProcessError" in childless.stderr


def test_closed_standard_streams(bridge):
    curl = 'curl -s -o out.json "$OPENAI_BASE_URL/models"'
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *RUN, "sh", "-c", curl], env=bridge.env, cwd=bridge.home)
    assert json.loads((bridge.home / "out.json").read_text())["error"]["type"] == "authentication_error"


@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        (["-m", "p/absent", "--", "true"], 1, "p/absent"),
        (["--", "claude"], 1, "Pick one with -m"),
        (["--socket", "/nonexistent/llm.sock", "--", "true"], 1, "provider-bridge serve"),
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--", "/"], 126, "Permission denied"),
    ],
)
def test_errors_name_their_cause(bridge, arguments, status, told):
    done = bridge.run("run", *arguments)
    assert (done.returncode, told in done.stderr, "Traceback" in done.stderr) == (status, True, False), done.stderr


def test_claude_code_gets_a_token_and_the_models_limits():
    env = environment(["/bin/claude"], {"ANTHROPIC_API_KEY": "sk-real"}, "http://127.0.0.1:1", "token", MODEL)
    assert ("ANTHROPIC_API_KEY" in env, env["ANTHROPIC_AUTH_TOKEN"]) == (False, "token")
    assert (env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"]) == ("64000", "8000")
    small = Model("p", "m", "name", "name", context_window=32_000)
    assert environment(["claude"], {}, "url", "token", small)["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == "8000"


@pytest.mark.parametrize("program", [["/bin/codex"], ["npx", "-y", "@openai/codex@latest"]])
def test_codex_gets_its_provider_as_arguments(program):
    line = command_line([*program, "exec", "task"], "http://127.0.0.1:1", MODEL)
    added = line[len(program) : -2]
    assert line == [*program, *added, "exec", "task"]
    config = tomllib.loads("\n".join(added[1::2]))
    assert (config["model"], config["model_context_window"]) == (MODEL.id, 64_000)
    assert config["model_providers"][config["model_provider"]]["base_url"] == "http://127.0.0.1:1/v1"
    assert command_line(["grep", "codex"], "http://127.0.0.1:1", MODEL) == ["grep", "codex"]


def test_a_codex_that_a_script_starts_gets_them_too(bridge, tmp_path):
    codex = tmp_path / "it's here/codex"
    codex.parent.mkdir()
    codex.write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    codex.chmod(0o755)
    env = bridge.env | {"PATH": f"{codex.parent}:{bridge.env['PATH']}"}
    nested = [*RUN, "-m", "p/n", "--", "sh", "-c", "codex exec 'a $task'"]
    *added, command, task = bridge.run("run", "-m", "p/m", "--", *nested, env=env).stdout.splitlines()
    assert (tomllib.loads("\n".join(added[1::2]))["model"], command, task) == ("p/n", "exec", "a $task")
