"""The record of each call. Only the ledger's own modules change these rows."""

# ruff: noqa: F401
from nace_review.ledger.models.allowances import SPAN_WORDS, Grant, Spend, Standing
from nace_review.ledger.models.calls import Call, Decision, Mark, Viewing
from nace_review.ledger.models.details import Brief, Judgement, Result
