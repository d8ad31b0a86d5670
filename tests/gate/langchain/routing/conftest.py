from tests.support.drex import classifier, drex, drex_server, invoke  # noqa: F401
