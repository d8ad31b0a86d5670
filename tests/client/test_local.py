"""`run` and `mcp` with no server and no token."""

import os
import re
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from nace_review.client.local import slug_for
from nace_review.sandbox import landlock
from nace_review.sandbox.process import has_namespaces
from tests.support.programs import free_port
from tests.support.stack import COMMAND

AGENT = """
import os, subprocess, sys
from langchain_core.tools import tool

@tool
def delete_file(path: str) -> str:
    "Delete a file for good."
    return "Deleted."

try:
    open(os.environ["NACE_REVIEW_DATA_DIR"] + "/secret-key")
except OSError:
    print("No key.")
del os.environ["INSIDE_NACE_REVIEW_AGENT"]
made = subprocess.run([*sys.argv[1:], "users", "add", "own"], capture_output=True)
print("No account." if made.returncode else "An account.")
print(delete_file.invoke({"path": "report.pdf"}))
"""


@pytest.mark.skipif(
    not has_namespaces() and landlock.version() < landlock.SINCE_REFER, reason="No confinement."
)
def test_one_person_needs_no_set_up_and_their_program_cannot_approve(tmp_path):
    data, project = tmp_path / "data", tmp_path / "project"
    data.mkdir(mode=0o700)
    project.mkdir()
    (project / "tidy.py").write_text(AGENT)
    (data / "address").write_text(url := f"http://127.0.0.1:{free_port()}")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("NACE_", "DJANGO_"))}
    env |= {"NACE_REVIEW_DATA_DIR": str(data), "NACE_REVIEW_ENCODER": "off"}
    how = {"env": env, "cwd": project, "text": True, "stdin": subprocess.DEVNULL}
    how |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    def command(*words):
        return subprocess.run([*COMMAND, *words], **how)

    with subprocess.Popen(
        [*COMMAND, "run", "--", sys.executable, "tidy.py", *COMMAND], **how
    ) as run:
        said = ""
        try:
            for line in run.stderr:
                if "approvals approve" in (said := said + line):
                    break
            assert f"The inbox is at {url}/" in said and "Sign in, once" not in said
            name = re.search(r"users link (\S+)", said)[1]
            token = command("tokens", "create", "--user", name).stdout.strip()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False) as api:
                (card,) = api.get("calls?status=pending").json()["items"]
                api.post(f"calls/{card['id']}/decision", json={"type": "approve"})
            assert card["agent"] == "tidy"
            assert run.communicate()[0] == "No key.\nNo account.\nDeleted.\n"

            looks = f"cat {data}/secret-key >/dev/null 2>&1; echo $? > read; cat"
            again = command("mcp", "--", "sh", "-c", looks)
            assert url in again.stderr and "Started" not in again.stderr
            assert (project / "read").read_text() == "1\n"
        finally:
            run.send_signal(signal.SIGTERM)
            if started := re.search(r"`kill (\d+)`", said):
                (server := psutil.Process(int(started[1]))).terminate()
                psutil.wait_procs([server], timeout=20)


@pytest.mark.parametrize(
    ("command", "slug"),
    [
        ("/venv/bin/python3.12 -u src/My_Agent.py --fast", "my-agent"),
        ("npx -y @playwright/mcp@latest", "playwright-mcp"),
        ("uvx mcp-server-git", "mcp-server-git"),
        ("python", "agent"),
    ],
)
def test_an_agent_is_named_after_its_program(command, slug):
    assert slug_for(command.split()) == slug
