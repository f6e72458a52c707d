from tests.unit.cache.conftest import home  # noqa: F401
