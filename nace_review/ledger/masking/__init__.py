"""The one way in which stored secrets are hidden from whoever reads them.

A value travels: from the user's words into an argument, a result, a later call. So a masker knows
all the secrets of a thread: by every mark that has applied since it began, and by the usual names.
"""

# ruff: noqa: F401
from django.utils.crypto import salted_hmac

from nace_review.ledger.masking.concealing import (
    conceal,
    conceal_call,
    conceal_interrupt,
    masked_args,
    masked_message,
)
from nace_review.ledger.masking.maskers import (
    marks_of,
    masker_of,
    run_maskers,
    thread_masker,
    thread_maskers,
)

_SALT = "nace_review.runs.masking"  # as in 0.1.0, so that a call's audit entries still match


def fingerprint(digest: str) -> str:
    """For the audit log: a plain digest would give a short secret away to whoever guesses."""
    return salted_hmac(_SALT, digest, algorithm="sha256").hexdigest()
