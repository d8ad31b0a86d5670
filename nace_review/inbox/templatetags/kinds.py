"""`{% load kinds %}`: code, diffs and marked-up text, for the parts of a card."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from django import template

from nace_review.inbox import highlighting, markup, word_diff
from nace_review.inbox.schema_fields import unique_keys

register = template.Library()
register.filter("highlighted", highlighting.highlighted)
register.filter("file_lines", highlighting.file_lines)
register.filter("markdown", markup.render_markdown)
register.filter("reading_of", markup.reading_of)
register.simple_tag(word_diff.word_diff, name="word_diff")


@register.filter
def fields_in(text: str) -> Any:
    """The object or list that a text spells in JSON, unless reading it would drop a part."""

    with suppress(ValueError, RecursionError):
        if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
            return json.loads(text, object_pairs_hook=unique_keys)
    return None
