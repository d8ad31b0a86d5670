import os
import subprocess
import sys

import pytest

from nace_review.server.commandline import needs_database


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("judge evaluate calls.jsonl", False),
        ("judge evaluate calls.jsonl --ag=mailer", True),
        ("judge fit -- --all.jsonl", False),
        ("judge train", True),
        ("judge nonsense", False),
        ("users add ada", True),
        ("users --help", False),
        ("serve", False),
    ],
)
def test_postgres_starts_only_for_a_command_that_needs_it(line, needed):
    name, *arguments = line.split()
    assert needs_database(name, arguments) is needed


def test_a_command_whose_reader_has_gone_ends_with_no_traceback(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-c", "from nace_review.cli import main; main()", "diffsettings"]
    env = os.environ | {"NACE_REVIEW_DATA_DIR": str(tmp_path)}
    ended = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=env)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")
