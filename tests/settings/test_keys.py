import os
from unittest import mock

import pytest

from provider_bridge.errors import SettingsError
from provider_bridge.settings.keys import Keys, KeySource


@pytest.fixture
def write(bridge):
    bridge.set_keys()
    return lambda text: bridge.keys_file.write_bytes(text if isinstance(text, bytes) else text.encode())


def test_the_file_comes_before_the_environment(write, environ):
    environ.update(BOTH="old", SAME="same", BLANK="variable", ONLY=" variable\n")
    write("# keys\n\nBOTH=file\nSAME=same\nBLANK=\n")
    keys = Keys()
    assert [keys.get(name) for name in ("BOTH", "BLANK", "ONLY", "NEITHER")] == ["file", "variable", "variable", None]
    assert [keys.source(name) for name in ("BOTH", "SAME", "ONLY", "NEITHER")] == [
        KeySource(line=3, in_environment=True, shadows_variable=True),
        KeySource(line=4, in_environment=True, shadows_variable=False),
        KeySource(line=None, in_environment=True, shadows_variable=False),
        KeySource(line=None, in_environment=False, shadows_variable=False),
    ]


@pytest.mark.parametrize("text", ["\ufeffK=a${HOME}#b\r\n", "export K = 'a${HOME}#b' # note", '\n  K="a${HOME}#b"\n'])
def test_as_people_save_it_and_with_nothing_expanded(write, text):
    write(text)
    keys = Keys()
    assert (keys.get("K"), keys.problem) == ("a${HOME}#b", None)


@pytest.mark.parametrize("mode", [0o644, 0o640, 0o602])
def test_refused_unless_private(bridge, write, mode):
    write("K=hunter2")
    bridge.keys_file.chmod(mode)
    with pytest.raises(SettingsError, match=f"not private.*chmod 600 {bridge.keys_file}$"):
        Keys().get("K")
    bridge.keys_file.chmod(0o400)
    assert Keys().get("K") == "hunter2"


def test_refused_when_another_user_owns_it(write):
    write("K=hunter2")
    with mock.patch("os.geteuid", return_value=os.geteuid() + 1):
        assert "another user owns it" in Keys().problem


def test_a_named_pipe_does_not_block(bridge):
    os.mkfifo(bridge.keys_file, 0o600)
    assert "not a regular file" in Keys().problem


@pytest.mark.parametrize("line", ["hunter2", "K: hunter2", "K='hunter2", "sk-hunter2=="])
def test_an_unreadable_line_is_located_and_not_shown(bridge, write, line):
    write(f"GOOD=1\n\n{line}\n")
    keys = Keys()
    assert keys.problem.startswith(f"{bridge.keys_file}:3: ")
    assert "hunter2" not in keys.problem
    assert keys.get("GOOD") == "1"
    with pytest.raises(SettingsError, match="not NAME=value"):
        keys.get("K")


def test_another_encoding_is_named(write):
    write("K=key".encode("utf-16"))
    assert "save the file as UTF-8" in Keys().problem


def test_an_appended_key_wins_with_a_warning(write):
    write("K=old\nK=new\n")
    keys = Keys()
    assert keys.get("K") == "new"
    assert keys.warnings[0].endswith(":2: this repeats the name on line 1, and wins")
