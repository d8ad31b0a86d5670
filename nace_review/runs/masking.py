"""The secrets of a thread, for whatever shows its messages, errors or results."""

from __future__ import annotations

import json

from gate.secrets import Masker, schema_secrets
from nace_review import db
from nace_review.agents.models import read_policy

INPUT = "(input)"  # stands for a tool's name, in patterns for what an input schema marks secret

_AGENT = """
SELECT p.document, a.input_schema FROM runs_thread t JOIN agents_agent a ON a.id = t.agent_id
LEFT JOIN agents_policyversion p ON p.id = a.policy_id WHERE t.id = %s
"""
_INPUTS = "SELECT input FROM runs_run WHERE thread_id = %s AND input IS NOT NULL"
_CALLS = """
SELECT c.name, c.args, c.edited_args, c.secret
FROM runs_run r JOIN runs_call c ON c.run_id = r.id
WHERE r.thread_id = %s AND (%s OR c.secret <> '[]')
"""


class ThreadMasker(Masker):
    def finished(self, text: str) -> tuple[str, str]:
        """Of text still being written: what can be shown, and an end that may begin a secret."""
        text = self.text(text)
        starts = (
            start
            for secret in self._values
            for start in range(max(len(text) - len(secret) + 1, 0), len(text))
            if secret.startswith(text[start:])
        )
        cut = min(starts, default=len(text))
        return text[:cut], text[cut:]


def thread_masker(thread_id: str, *patterns: str) -> ThreadMasker:
    """One that knows the secrets in the thread's inputs and calls, by today's marks too."""
    masker = ThreadMasker(patterns)
    for row in db.query(_AGENT, [thread_id]):
        masker.include(read_policy(row["document"]).secret)
        if marked := schema_secrets(INPUT, json.loads(row["input_schema"] or "{}")):
            masker.include(marked)
            for run in db.query(_INPUTS, [thread_id]):
                masker.args(INPUT, json.loads(run["input"]))
    for row in db.query(_CALLS, [thread_id, bool(masker)]):
        masker.include(json.loads(row["secret"]))
        for args in filter(None, (row["args"], row["edited_args"])):
            masker.args(row["name"], json.loads(args))
    return masker
