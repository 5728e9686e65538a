import pytest

from tests.executor.support import write_speakers


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return write_speakers(tmp_path_factory.mktemp("speakers"))
