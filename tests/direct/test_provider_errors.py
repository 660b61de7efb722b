import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.apis import provider_errors
from provider_bridge.protocol.records import encode
from tests.support.bridge import eventually, route

KEY = "sk-proj-Zq81LmNw4TtYx07RbVc2"


def failure_of(status, body, headers=None):
    text = body if isinstance(body, str) else json.dumps(body)
    return provider_errors.from_status(status, text.encode(), headers or {}, [KEY])


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (401, "", "AUTH"),
        (403, "", "AUTH"),
        (402, "Insufficient Balance", "QUOTA"),
        (400, "Your credit balance is too low", "QUOTA"),
        (429, "You exceeded your current quota, please check your plan", "QUOTA"),
        (429, "Quota exceeded for metric GenerateRequestsPerMinute", "RATE_LIMIT"),
        (400, "This model's maximum context length is 4096 tokens", "CONTEXT_WINDOW_EXCEEDED"),
        (400, '[{"error":{"message":"The input token count (9) exceeds the maximum"}}]', "CONTEXT_WINDOW_EXCEEDED"),
        (400, "prompt is too long: 9 tokens > 8 maximum", "CONTEXT_WINDOW_EXCEEDED"),
        (400, "The maximum context length is 8192; token budget exceeded", "CONTEXT_WINDOW_EXCEEDED"),
        (400, "Range of input length should be [1, 30720]", "CONTEXT_WINDOW_EXCEEDED"),
        (429, "Quota exceeded for requests. Please retry in 20s", "RATE_LIMIT"),
        (400, "unknown field", "INVALID_REQUEST"),
        (413, "", "INVALID_REQUEST"),
        (404, "", "HTTP_404"),
        (529, "", "SERVER"),
    ],
)
def test_status_codes(status, body, code):
    assert failure_of(status, body).code == code


@pytest.mark.parametrize("stated", ["", "soon", "-1", "nan", "inf", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_an_unusable_retry_after_is_left_out(stated):
    assert failure_of(429, "", {"retry-after": stated}).provider_retry_after_ms is None


def test_retry_after_as_a_date(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1445412470)
    failure = failure_of(429, "", {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"})
    assert failure.provider_retry_after_ms == 10_000


OVERFLOW = "CONTEXT_WINDOW_EXCEEDED"
GEMINI_DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, {"retryDelay": "9s"}]
NESTED = {"raw": json.dumps(error("prompt is too long: 9 tokens > 8 maximum", type="invalid_request_error"))}


@pytest.mark.parametrize(
    ("status", "body", "code", "said"),
    [
        (404, {"error": "model 'llama3.2' not found"}, "HTTP_404", "model 'llama3.2' not found"),
        (500, error("2840 tokens, limit 1024", type="exceed_context_size_error"), OVERFLOW, "2840 tokens, limit 1024"),
        (400, error("Provider returned error", code=400, metadata=NESTED), OVERFLOW, "9 tokens > 8 maximum"),
        (403, error("Flagged", metadata={"flagged_input": "rate limit"}), "CONTENT_FILTER", "Flagged"),
        (401, error("No.", type="invalid_request_error"), "AUTH", "No."),
        (400, {"code": "Client error", "error": "Incorrect API key provided"}, "AUTH", "Incorrect API key provided"),
        (429, error("Retry in 9s", details=GEMINI_DAILY), "QUOTA", "Retry in 9s"),
        (400, error("`max_tokens` must be less than the `context_window`"), "INVALID_REQUEST", "`context_window`"),
        (400, {"message": "[{'msg': 'bad', 'input': 'prompt is too long'}]"}, "INVALID_REQUEST", "long'}]"),
        (
            422,
            {"detail": [{"loc": ["body", "n"], "msg": "no", "input": "rate limit"}]},
            "INVALID_REQUEST",
            "body.n: no",
        ),
        (400, '{"error": {"message": "bad name", "input": "my prompt is too long, and', "INVALID_REQUEST", "bad name"),
        (502, "<html><title>Bad gateway</title><p>rate limit</p>", "SERVER", "Bad gateway"),
        (500, "two\nlines \x1b[2J", "SERVER", "two lines \\x1b[2J"),
    ],
)
def test_each_vendors_shape(status, body, code, said):
    failure = failure_of(status, body)
    assert (failure.code, failure.status) == (code, status)
    assert failure.message.endswith(said)
    assert said not in provider_errors.for_log(failure)


@pytest.mark.parametrize(
    ("body", "headers", "wait"),
    [
        (error("Please try again in 1.2s. Visit"), {}, 1200),
        (error("Please try again in 1m2.5s."), {}, 62_500),
        (error("Please try again in 20ms."), {}, 20),
        (error("Please retry after 6 seconds."), {}, 6000),
        (error("Slow down", details=[{"retryDelay": "21s"}]), {}, 21_000),
        (error("Try again in 9s"), {"retry-after": "2", "retry-after-ms": "1500"}, 1500),
        (error("Try again in a while", input="retry in 5s"), {}, None),
    ],
)
def test_waits(body, headers, wait):
    assert failure_of(429, body, headers).provider_retry_after_ms == wait


def test_errors_with_no_status():
    assert provider_errors.from_error({"type": "overloaded_error", "message": "Busy"}, []).code == "SERVER"
    assert provider_errors.from_error({"type": "invalid_request_error"}, []).code == "INVALID_REQUEST"
    failure = provider_errors.from_error('429 {"error": {"code": "insufficient_quota", "message": "Pay"}}', [])
    assert (failure.code, failure.message.endswith("Pay")) == ("QUOTA", True)


@given(st.integers(0, 500))
def test_shortening_never_leaves_the_start_of_a_key(length):
    failure = failure_of(401, error("a" * length + f" {KEY} " + "b" * 900), {"x-request-id": KEY})
    assert "sk" not in failure.message
    assert len(failure.message) < 600
    assert failure.request_id is None


names = st.sampled_from(["error", "message", "code", "details", "loc", "raw", "retryDelay"])
scalars = st.none() | st.integers() | st.text() | st.sampled_from(['{"error"', "\ud83d", "<", "retry in 9h"])


@given(st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3)))
def test_an_error_of_any_shape_gives_a_failure_that_can_be_sent(stated):
    for failure in (provider_errors.from_error(stated, [KEY]), failure_of(400, json.dumps(stated))):
        assert json.loads(encode(failure))["message"].isprintable()


def test_the_providers_words_reach_the_caller_but_no_log(bridge, endpoint):
    endpoint.respond = lambda exchange: exchange.reply(401, error(f"azure-openai dislikes {KEY[:11]}***{KEY[-4:]}"))
    keys = {"apiKeyEnv": "KEY", "discover": True, "headers": {"x-portkey-provider": "azure-openai"}}
    bridge.configure({"p": route(endpoint.url, **keys)}).set_keys(KEY=KEY).start()
    said = "azure-openai dislikes [redacted]***[redacted]"
    eventually(lambda: said in bridge.services()["provider:p"].detail)
    assert bridge.host.generate("Hello")["failure"]["message"].endswith(said)
    eventually(lambda: "could not be listed" in bridge.log)
    assert "dislikes" not in bridge.log
