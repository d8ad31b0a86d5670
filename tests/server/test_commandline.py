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
