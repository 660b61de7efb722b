"""What the clients and `ask` can put in a request, seen as the provider gets it."""

import base64
import json

import pytest

from provider_bridge import Refused, image, tool_result, user
from tests.support.bridge import Bridge, route
from tests.support.endpoint import Endpoint

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
PNG_PART = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}}
SCHEMA = {"type": "object", "properties": {"café": {"type": "integer"}}}
TOOL = {"name": "find_bin", "description": "Finds a bin.", "parameters": SCHEMA}


@pytest.fixture(scope="module")
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def served(endpoint):
    with Bridge() as bridge:
        yield bridge.configure({"p": route(endpoint.url, models=[{"id": "m", "input": ["text", "image"]}])}).start()


def test_dict_messages_arrive_as_they_were_written(served, endpoint):
    call = {"id": "call_1", "type": "function", "function": {"name": "find_bin", "arguments": '{"bin": 7}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where is this?"}, PNG_PART]},
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Shelf 3"},
    ]
    tools = [{"type": "function", "function": TOOL}]
    reply = served.client.complete(messages, model="p/m", tools=tools)
    assert (endpoint.requests[-1].json["messages"], endpoint.requests[-1].json["tools"]) == (messages, tools)

    served.client.complete([*messages, reply.message, {"role": "user", "content": "Thanks."}], model="p/m")
    assert [message["content"] for message in endpoint.requests[-1].json["messages"][-2:]] == [reply.text, "Thanks."]


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ({"role": "robot", "content": "Hi"}, "Unknown value"),
        ({"role": "user", "text": "Hi"}, "`content`"),
        ({"role": "tool", "content": "Hi"}, "`tool_call_id`"),
        ({"role": "user", "content": [{"type": "input_audio"}]}, "Only text and images"),
        ({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://127.0.0.1/a"}}]}, "data: URL"),
        ("Hi", "Expected `object`"),
    ],
)
def test_a_wrong_message_is_named(served, message, told):
    with pytest.raises(Refused, match=rf"{told}.*messages\[1\]"):
        served.client.complete([user("Hello"), message], model="p/m")


def test_options_arrive(served, endpoint):
    sampling = {"top_p": 0.5, "top_k": 3, "seed": 0, "presence_penalty": 1, "frequency_penalty": -1}
    served.client.complete(
        "Hi", model="p/m", tools=[TOOL], tool_choice="find_bin", parallel_tool_calls=False, schema=SCHEMA, **sampling
    )
    sent = endpoint.requests[-1].json
    assert {name: sent[name] for name in sampling} == sampling
    assert (sent["tool_choice"]["function"], sent["parallel_tool_calls"]) == ({"name": "find_bin"}, False)
    assert sent["response_format"]["json_schema"]["schema"] == SCHEMA

    served.client.complete("Hi", model="p/m", tools=[TOOL], tool_choice="required", json_mode=True)
    sent = endpoint.requests[-1].json
    assert (sent["tool_choice"], sent["response_format"]) == ("required", {"type": "json_object"})


def test_an_image_in_a_tool_result(served, endpoint):
    history = [user("tool=find_bin")]
    reply = served.client.complete(history, model="p/m", tools=[TOOL])
    history += [reply.message, tool_result(reply.tool_calls[0], "tokens=1", image(PNG))]
    served.client.complete(history, model="p/m", tools=[TOOL])
    assert PNG_PART in endpoint.requests[-1].json["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("start", "kind"), [(b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\n\0\0\0WEBPVP8 ", "webp")]
)
def test_an_images_type_comes_from_its_content(tmp_path, start, kind):
    (tmp_path / "misnamed.png").write_bytes(start)
    assert image(tmp_path / "misnamed.png").media_type == f"image/{kind}"


def test_ask_with_an_image_a_schema_and_json(served, endpoint):
    (served.home / "a.png").write_bytes(PNG)
    (served.home / "schema.json").write_text(json.dumps(SCHEMA, ensure_ascii=False), "utf-8-sig")
    done = served.run("ask", "--image", "a.png", "--schema", "schema.json", "--json", "tokens=2")
    usage = {"inputTokens": 9, "outputTokens": 2}
    printed = json.loads(done.stdout)
    assert {name: printed["usage"][name] for name in usage} == usage
    assert (printed["model"], printed["text"], printed["finish"]) == ("p/m", " word word", "stop")
    sent = endpoint.requests[-1].json
    assert sent["messages"][0]["content"] == [PNG_PART, {"type": "text", "text": "tokens=2"}]
    assert sent["response_format"]["json_schema"]["schema"] == SCHEMA

    cut_off = served.run("ask", "--schema", "schema.json", "case=finish-length-inside-tool-call")
    assert (cut_off.returncode, "cut off" in cut_off.stderr) == (1, True)


@pytest.mark.parametrize(
    ("option", "content", "told"),
    [
        ("--image", None, "No such file"),
        ("--image", "%PDF", "is not a PNG"),
        ("--schema", "{", "not valid JSON"),
        ("--schema", "[]", "must be a JSON object"),
    ],
)
def test_ask_names_a_wrong_file(served, tmp_path, option, content, told):
    if content:
        (tmp_path / "file").write_text(content)
    done = served.run("ask", option, tmp_path / "file", "Hi")
    assert (done.returncode, told in done.stderr, str(tmp_path) in done.stderr) == (1, True, True), done.stderr
