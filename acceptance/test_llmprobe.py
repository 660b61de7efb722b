"""llmprobe, a conformance suite for all three served APIs, in front of a real model."""

import json

import pytest

from tests.support.bridge import COMMAND

# SmolLM2 calls no tool even when it must. The tests in tests/apis cover tool calls with scripted providers.
UNDECIDED = "tool-serialization"


@pytest.mark.parametrize(
    ("smol", "translated"),
    [
        ("openai-completions", ["responses", "messages"]),
        ("anthropic-messages", ["chat", "responses"]),
        ("dsh", ["chat", "responses", "messages"]),
    ],
    indirect=["smol"],
)
def test_no_must_fails_on_a_translated_api(smol, llmprobe, offline, translated):
    aimed = ["sh", "-c", 'exec "$@" "$OPENAI_BASE_URL" --api-key "$OPENAI_API_KEY"', "sh"]
    done = offline(*COMMAND, "run", "--", *aimed, *llmprobe, "-m", "p/smol", "--quick", "--json", timeout=900)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert "incomplete" not in report

    scores = {score["surface"]: score for score in report["conformance"]["bySurface"]}
    results = [result for result in report["conformance"]["results"] if result["surface"] in translated]
    assert [failure for result in results for failure in result["failures"] if failure["severity"] == "MUST"] == []
    for surface in ("models", *translated):
        assert scores[surface]["passed"] == scores[surface]["total"] > 0
    undecided = {result["id"] for result in results if result["outcome"] not in ("pass", "skipped")}
    assert undecided <= {f"{surface}-{UNDECIDED}" for surface in translated}
