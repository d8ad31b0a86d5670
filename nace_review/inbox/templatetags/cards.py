"""`{% load cards %}`: the state of the judge, for any page."""

from __future__ import annotations

from django import template

from gate.drex.hosts import drex_is_on
from nace_review.ledger import judge as judging

register = template.Library()
register.simple_tag(drex_is_on, name="drex_is_on")
register.simple_tag(judging.judge_trouble, name="judge_trouble")
