from tests.reports.conftest import olga, shop  # noqa: F401
