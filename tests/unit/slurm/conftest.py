from tests.unit.launch.conftest import bench  # noqa: F401
