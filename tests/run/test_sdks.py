"""The whole path: an SDK with no arguments, under `run`, through the daemon to a provider."""

import json
import sys

from tests.support.bridge import eventually

SCRIPT = """
import os, sys, openai
client, model = openai.OpenAI(), os.environ["OPENAI_MODEL"]
def stream(text, **headers):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model=model, messages=messages, stream=True, extra_headers=headers)
print("".join(chunk.choices[0].delta.content or "" for chunk in stream("tokens=3 word=a") if chunk.choices))
list(stream("tokens=1", **{"x-bridge-app": "stated"}))
next(stream("tokens=1 then=hang"))
"""


def test_calls_are_served_recorded_under_the_app_and_cancelled_on_exit(served, endpoint):
    (served.home / "tool.py").write_text(SCRIPT)
    proxied = served.env | {"OPENAI_API_KEY": "sk-planted", "HTTP_PROXY": "http://127.0.0.1:9"}
    done = served.run("run", "--", sys.executable, "tool.py", env=proxied)
    assert (done.returncode, done.stdout) == (0, " a a a\n"), done.stderr
    assert endpoint.requests[2].closed.wait(5)
    assert not any("authorization" in exchange.headers for exchange in endpoint.requests)

    named = served.run("run", "--app", "café", "--", sys.executable, "tool.py")
    assert named.returncode == 0, named.stderr

    def calls_by_app():
        rows = json.loads(served.run("usage", "--by", "app", "--json").stdout)["rows"]
        return {row["app"]: row["calls"] for row in rows}

    eventually(lambda: calls_by_app() == {"tool": 2, "café": 2, "stated": 2}, 30)
