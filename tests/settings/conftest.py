import os
from unittest import mock

import pytest
from click.testing import CliRunner

from provider_bridge.cli import main
from provider_bridge.settings.load import load_settings


@pytest.fixture(autouse=True)
def environ(bridge):
    """This process lives in the scratch home, with none of the developer's variables."""
    with mock.patch.dict(os.environ, bridge.env, clear=True):
        bridge.config_file.parent.mkdir(parents=True)
        yield os.environ


@pytest.fixture
def load(bridge):
    def load(text):
        bridge.config_file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(None, None)

    return load


@pytest.fixture
def cli():
    """Runs a command in this process, which is much quicker than starting one."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
