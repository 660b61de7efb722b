import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.protocol.redaction import without_secrets

KEY = "sk-proj-Zq81LmNw4TtYx07RbVc2"


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        (KEY, KEY, "#"),
        (KEY, f"Bearer {KEY}, again {KEY}.", "Bearer #, again #."),
        (KEY, "key sk-pr*****bVc2 is wrong", "key #*****# is wrong"),
        (KEY, "key sk-...c2", "key #...#"),
        (KEY, "the key ending in bVc2", "the key ending in #"),
        ("Zq81LmN+w4TtYx0=", "?key=Zq81LmN%2Bw4TtYx0%3D", "?key=#%2B#%3D"),
        ("k1", "k1 is not task1", "# is not task1"),
        ("swordfish", "swordfish is wrong", "# is wrong"),
        ("sk-no-key-required", "model is required, not sk-no-key-required", "model is required, not #"),
        ("ollama", "try `ollama pull llama3.2`", "try `ollama pull llama3.2`"),
        (KEY, "no model meta-llama/Llama-3.3-70B-Instruct", "no model meta-llama/Llama-3.3-70B-Instruct"),
        (KEY, "", ""),
    ],
)
def test_secrets_go_and_the_rest_stays(secret, text, shown):
    assert without_secrets(text, [secret]) == shown.replace("#", "[redacted]")


@given(st.integers(0, len(KEY) - 6), st.integers(6, len(KEY)))
def test_any_part_of_a_key_goes(start, length):
    assert without_secrets(f"got '{KEY[start : start + length]}'", ["other-secret", KEY]) in (
        "got '[redacted]'",
        "got '-proj-'",
    )
