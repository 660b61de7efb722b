from provider_bridge.columns import aligned


def test_columns_line_up_in_a_terminal_whatever_the_script():
    rows = [("通义", "1", ""), ("cafe\u0301", "200", "x"), ("a", "30", "")]
    assert aligned(rows) == ["通义  1", "cafe\u0301  200  x", "a     30"]
    assert aligned(rows, right=True) == ["通义    1   ", "cafe\u0301  200  x", "   a   30   "]
