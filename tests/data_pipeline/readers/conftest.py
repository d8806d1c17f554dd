import pytest

from kshot.data_pipeline.storage import Location


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Location.of(tmp_path / name)

    return save


@pytest.fixture
def sample(real_data):
    """The real file that matches a pattern."""
    return lambda pattern: Location.of(next((real_data / "formats").glob(pattern)))
