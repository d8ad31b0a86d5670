from tests.history.conftest import olga, shop  # noqa: F401
