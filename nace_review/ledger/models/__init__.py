"""The record of each call. Only the ledger's own modules change these rows."""

# ruff: noqa: F401
from nace_review.ledger.models.allowances import Grant, Spend, Standing, span_words
from nace_review.ledger.models.calls import Call, Decision, Mark, Viewing
from nace_review.ledger.models.details import Brief, Judgement, Result
