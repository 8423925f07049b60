import pytest

from support.drivers import compile_standin
from support.supervised import Sandbox


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    """The stand-in driver, with the calls that let the host check through."""
    return compile_standin(tmp_path_factory.mktemp("standin"), "-DSTANDIN_CONTEXT")


@pytest.fixture
def box(tmp_path, standin):
    return Sandbox(tmp_path, standin)
