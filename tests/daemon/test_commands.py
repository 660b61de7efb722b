import json
import os
import pty
import signal
import subprocess
import sys

import click

from provider_bridge.cli import main
from tests.support.bridge import COMMAND, route


def test_every_command_takes_config_and_socket():
    def leaves(group):
        for command in group.commands.values():
            yield from leaves(command) if isinstance(command, click.Group) else [command]

    lacking = [command.name for command in leaves(main) if not {"config", "socket"} <= {p.name for p in command.params}]
    assert lacking == []


def test_help_imports_nothing_heavy():
    listing = "import sys, provider_bridge.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert not {"trio", "msgspec", "yaml", "pycurl", "sqlite3"} & set(loaded)


def test_serve_says_where_and_what(served):
    assert served.greeting == f"Listening on {served.socket}\n  p/m  m\n"


def test_models_and_health(served):
    assert served.run("models").stdout.splitlines()[1].split()[0] == "p/m"
    assert json.loads(served.run("models", "--json").stdout) == served.host.catalog()
    assert served.run("health").stdout.startswith("Ready.\nprovider:p  ready\n")
    assert json.loads(served.run("health", "--json").stdout)["ready"]
    served.stop()
    done = served.run("health")
    assert (done.returncode, "No daemon is listening" in done.stderr) == (1, True)


def test_ask_uses_the_only_model_and_reads_stdin(served, endpoint):
    done = served.run("ask", "Sum", "up:", "tokens=2", input="\ufeffA long text.")
    assert (done.returncode, done.stdout) == (0, " word word\n")
    assert endpoint.requests[0].json["messages"][0]["content"] == "A long text.\n\nSum up: tokens=2"
    failed = served.run("ask", "fault=401")
    assert (failed.returncode, "AUTH" in failed.stderr) == (1, True)
    assert served.run("ask").returncode == 2


def test_ask_never_guesses_among_models(bridge, endpoint):
    routes = {"p": route(endpoint.url), "q": route(endpoint.url, models=[{"id": "org/big"}])}
    bridge.configure(routes).start()
    for arguments in ([], ["-m", "p/absent"]):
        done = bridge.run("ask", *arguments, "Hello")
        assert (done.returncode, done.stderr.splitlines()[1:]) == (1, ["  p/m", "  q/org/big"])
    assert not endpoint.requests
    bridge.run("ask", "-m", "q/org/big", "Hello")
    bridge.configure(routes, model={"route": "p", "model": "m"}).run("ask", "Hello")
    assert [exchange.json["model"] for exchange in endpoint.requests] == ["org/big", "m"]


def test_ask_streams_and_cancels_on_ctrl_c(served, endpoint):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    ask = subprocess.Popen([*COMMAND, "ask", "tokens=1 then=hang"], env=served.env, **pipes)
    assert ask.stdout.read(5) == b" word"
    ask.send_signal(signal.SIGINT)
    assert (ask.communicate()[1], ask.returncode) == (b"", 130)
    assert endpoint.requests[0].closed.wait(5)


def test_a_reply_cannot_drive_the_terminal(served, endpoint):
    endpoint.respond = lambda exchange: exchange.say("a\x1b]0;title\x07b")
    ours, terminal = pty.openpty()
    subprocess.run([*COMMAND, "ask", "Hello"], env=served.env, stdin=terminal, stdout=terminal, timeout=30)
    assert os.read(ours, 100) == b"a]0;titleb\r\n"
    assert served.run("ask", "Hello").stdout == "a\x1b]0;title\x07b\n"


def test_demo_leaves_nothing_behind(bridge):
    done = bridge.run("demo", "Say this back.", env=bridge.env | {"TMPDIR": str(bridge.home)})
    assert done.returncode == 0
    assert "not a language model" in done.stdout
    assert "[echo] Say this back.\n" in done.stdout
    assert not list(bridge.home.iterdir())


def test_serve_demo(bridge):
    assert bridge.start("--demo").run("ask", "Hello there").stdout == "[echo] Hello there\n"


def test_demo_with_a_broken_config_file(bridge):
    bridge.configure(trace=[])
    assert bridge.run("demo", "--config", bridge.config_file).returncode == 78


def test_ask_gives_the_cause_of_a_route_that_is_not_served(bridge, endpoint):
    keyless = route(endpoint.url, models=[], discover=True, apiKeyEnv="ABSENT_KEY")
    bridge.configure({"p": route(endpoint.url), "a/b": route(endpoint.url, api="other"), "dead": keyless}).start()
    assert "through DSH" in bridge.run("ask", "-m", "a/b/m", "Hello").stderr
    assert "ABSENT_KEY is not set" in bridge.run("ask", "-m", "dead/x", "Hello").stderr


def test_ask_works_while_the_config_file_is_broken(served, endpoint):
    served.config_file.write_text("model:\n\troute: p\n")
    done = served.run("ask", "tokens=1")
    assert (done.returncode, done.stdout, "a tab" in done.stderr) == (0, " word\n", True)


def test_ask_takes_the_daemons_default_while_the_config_file_is_broken(bridge, endpoint):
    routes = {"p": route(endpoint.url), "q": route(endpoint.url, models=[{"id": "n"}])}
    bridge.configure(routes, model={"route": "q"}).start().config_file.write_text("model:\n\troute: p\n")
    assert bridge.run("ask", "Hello").returncode == 0
    assert endpoint.requests[0].json["model"] == "n"
