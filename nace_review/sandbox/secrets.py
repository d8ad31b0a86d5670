"""Which of the deployment's values an agent must not have, and the environment without them."""

import os
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit

from django.conf import settings

from nace_review.sandbox import AGENT_VARIABLE

PREFIX = "NACE_"
FOR_AGENTS = ("NACE_REVIEW_EXAMPLE_MODEL",)
SECRET_ENDINGS = ("_KEY", "_SECRET", "_TOKEN", "_PASSWORD")
DISTINCTIVE = 16  # A shorter one, such as "postgres", may be part of any value by chance.


def values() -> set[str]:
    found = {settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS, settings.METRICS_TOKEN}
    found |= {settings.DATABASE_URL, settings.REDIS_URL, settings.EMAIL_HOST_PASSWORD}
    found |= {settings.DATABASES["default"].get("PASSWORD"), urlsplit(settings.REDIS_URL).password}
    for name, value in os.environ.items():
        ours = name.startswith((PREFIX, "DREX_")) and name.endswith(SECRET_ENDINGS)
        if ours or (name == "PGPASSWORD" and not settings.EMBEDDED):
            found.add(value)
    plain = [str(each) for each in found if each]
    return {form for each in plain for form in (each, unquote(each), quote(each, safe=""))}


def holds(text: str, secrets: set[str]) -> bool:
    return any(
        secret in text
        if len(secret) >= DISTINCTIVE
        else secret == text or f":{secret}@" in text or f"password={secret} " in f"{text} "
        for secret in secrets
    )


def environment(name: str, project: Mapping[str, str]) -> dict[str, str]:
    """The deployment's variables win over the project's."""
    secrets = values()
    # In scaled mode, PG… variables complete our URL. The embedded Postgres ignores them.
    ours = (PREFIX,) if settings.EMBEDDED else (PREFIX, "PG")
    variables = {
        key: value
        for source, reserved in ((project, (PREFIX,)), (os.environ, ours))
        for key, value in source.items()
        if not key.upper().startswith(reserved)
        and not holds(value, secrets)
        and (key, value) != ("DJANGO_SETTINGS_MODULE", "nace_review.settings")
    }
    passed = {key: os.environ[key] for key in FOR_AGENTS if key in os.environ}
    return variables | passed | {AGENT_VARIABLE: name}
