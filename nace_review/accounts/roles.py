from enum import StrEnum


class Role(StrEnum):
    """Held through the Django group of the same name. Every other group is a reviewer group."""

    REVIEWER = "reviewer"
    OPERATOR = "operator"
    DEVELOPER = "developer"


ALL_ROLES = frozenset(Role)
