"""Stands in for Claude Code: writes a transcript, and runs the hook with the client's payloads."""

import json
import subprocess
from uuid import uuid4

from tests.support.stack import COMMAND


class Session:
    def __init__(self, stack, agent, token):
        self.id, self.agent = uuid4().hex, agent
        self.folder = stack.folder / self.id
        self.folder.mkdir()
        self.transcript = self.folder / "transcript.jsonl"
        self.env = {"NACE_REVIEW_URL": stack.url, "NACE_REVIEW_TOKEN": token}
        self.env |= {"HOME": str(self.folder), "CLAUDE_PROJECT_DIR": str(self.folder)}

    def write(self, role, content, **flags):
        entry = {"type": role, "message": {"role": role, "content": content}, **flags}
        with self.transcript.open("a") as file:
            print(json.dumps(entry), file=file)

    def hook(self, event, *options, payload=None, **fields):
        fields |= {"session_id": self.id, "transcript_path": str(self.transcript)}
        fields |= {"hook_event_name": event, "cwd": str(self.folder)}
        return subprocess.run(
            [*COMMAND, "hook", "claude-code", "--agent", self.agent, *options],
            input=json.dumps(fields) if payload is None else payload,
            env=self.env,
            capture_output=True,
            text=True,
        )

    def decision(self, *options, **fields):
        done = self.hook("PreToolUse", *options, **fields)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["hookSpecificOutput"]
