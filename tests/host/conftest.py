import pytest

from tests.host.samples import COMPOSITION, SETTINGS
from tests.settings.conftest import cli, environ

__all__ = ["cli", "environ"]


@pytest.fixture
def host(bridge):
    """The backend folder of a Libre WebUI."""
    folder = bridge.home / "libre webui/backend"
    folder.mkdir(parents=True)
    (folder / "cordis.config.yml").write_text(SETTINGS)
    (folder / "cordis.patch.yml").write_text(COMPOSITION)
    return folder
