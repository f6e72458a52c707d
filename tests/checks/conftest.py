import pytest
from tests.checks.box import Box


@pytest.fixture
def box(engine, image, tmp_path):
    return Box(engine, image, tmp_path / "work")


@pytest.fixture
def newer_box(engine, partial_image, tmp_path):
    """torch 2.8, without k2, so it cannot pass the gate."""
    return Box(engine, partial_image, tmp_path / "work", run_flags=["--allow-untested"])
