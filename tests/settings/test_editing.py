from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from provider_bridge.settings.editing import UnsafeEdit, with_value


def edited(text, value="new"):
    return with_value(text, Path("doc.yml"), ("a", "b"), value)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "a:\n  b: new\n"),
        ("# only a comment", "# only a comment\na:\n  b: new\n"),
        ("---\n", "---\na:\n  b: new\n"),
        ("x: 1", "x: 1\n\na:\n  b: new\n"),
        ("  x: 1\n...\n", "  x: 1\n\n  a:\n    b: new\n...\n"),
        ("\ufeff# 🔧\r\nx: é\r\n", "\ufeff# 🔧\r\nx: é\r\n\r\na:\r\n  b: new\r\n"),
        ("# 🔧é\r\na:\r\n  b: 'old'  # why\r\n", "# 🔧é\r\na:\r\n  b: new  # why\r\n"),
        ("a:\n  b:  # why\n", "a:\n  b: new  # why\n"),
        ("a:  # why\n  # b: old\nx: 1\n", "a:  # why\n  b: new\n  # b: old\nx: 1\n"),
        ("a: ~\n", "a: \n  b: new\n"),
        (
            "a:\n    c: [1,\n      2]  # why\n\n# next\nx: 1\n",
            "a:\n    c: [1,\n      2]  # why\n    b: new\n\n# next\nx: 1\n",
        ),
        ("a:\n  c: !!js |\n    f()\nx: 1\n", "a:\n  c: !!js |\n    f()\n  b: new\nx: 1\n"),
        ("x: &x 1\na:\n  c: *x\n", "x: &x 1\na:\n  c: *x\n  b: new\n"),
        ("x: &x {b: old}\na:\n  <<: *x\n", "x: &x {b: old}\na:\n  <<: *x\n  b: new\n"),
        ("a: {}\n", "a: {b: new}\n"),
        ("a: { c: 1 }\n", "a: { c: 1, b: new }\n"),
        ("a: {c: 1,  # why\n}\n", "a: {c: 1, b: new  # why\n}\n"),
        ('{"x": 1}', '{"x": 1, a: {b: new}}'),
        ("{a: null}", "{a: {b: new}}"),
        ('a: {b: "new"}', 'a: {b: "new"}'),
    ],
)
def test_only_the_value_changes(before, after):
    assert edited(before) == after
    assert edited(after) == after


@pytest.mark.parametrize(
    "text",
    [
        "a: {b: !!js process.env.B}",
        "a: !!js f()",
        "a: [1]",
        "a: {b: {c: 1}}",
        "a:\n  b: >-  # why\n    old\n",
        "x: &x {c: 1}\na: *x\n",
        "a: {b: &b old}\nx: *b\n",
        "x: &x {a: {c: 1}}\n<<: *x\n",
    ],
)
def test_refused_where_something_would_be_lost(text):
    with pytest.raises(UnsafeEdit):
        edited(text)


scalars = st.text("ab1 :#,{'\"é🔧/", min_size=1, max_size=8)
others = st.dictionaries(st.sampled_from("xyz"), scalars | st.lists(scalars, max_size=2))


@given(others, others, st.booleans(), scalars, st.sampled_from([True, False, None]), st.integers(2, 6))
def test_any_layout_and_any_value(top, inner, present, value, flow, indent):
    data = top | {"a": inner | ({"b": "old"} if present else {})}
    text = yaml.safe_dump(data, default_flow_style=flow, indent=indent, allow_unicode=True, width=20)
    assert yaml.safe_load(edited(text, value)) == top | {"a": inner | {"b": value}}
