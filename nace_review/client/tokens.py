"""The form of a token, which says whose it is even while the server is down."""

import re

PREFIX = "nrt_"
AGENT_PREFIX = "nra_"
_PERSONS = re.compile(rf"{PREFIX}[\w-]{{43}}")
_AGENTS = re.compile(rf"{AGENT_PREFIX}[\w-]{{43}}")


def holds_a_token(text: str) -> bool:
    return bool(_PERSONS.search(text) or _AGENTS.search(text))


def holds_a_persons_token(text: str) -> bool:
    return bool(_PERSONS.search(text))
