from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.protocol.redaction import Redactor
from tests.support.splitting import cuts, split

KEYS = ["sk-abcdef0123456789", "sk-abXYZ9876543210"]


@given(st.lists(st.sampled_from([*KEYS, "sk-abcd", "sk-", "s", " word"])).map("".join), cuts)
def test_any_split_hides_the_keys_and_nothing_else(text, at):
    redactor = Redactor(KEYS)
    passed = "".join(map(redactor.feed, split(text, at))) + redactor.rest()
    assert passed == text.replace(KEYS[0], "sk-[redacted]").replace(KEYS[1], "sk-[redacted]")


def test_ordinary_text_is_never_held_back():
    redactor = Redactor([*KEYS, "ollama"])
    words = ["cats", " ask", " task-", " ollama"]
    assert [redactor.feed(word) for word in words] == words
