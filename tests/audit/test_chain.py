import io
import threading

import psycopg
import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction

from nace_review.audit import chain
from nace_review.audit.actions import record
from nace_review.audit.models import AuditEntry, Link


def write(count):
    for number in range(count):
        record("test.thing", actor="zoë 🙂", subject=f"thing:{number}", text="\x00\ud800é")
    return list(AuditEntry.objects.order_by("id").values_list("id", flat=True))


def tamper(*statements):
    """As a database's superuser can."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        for statement in statements:
            cursor.execute(statement)
        cursor.execute("SET LOCAL session_replication_role = DEFAULT")


def verify(*arguments):
    out = io.StringIO()
    call_command("audit", "verify", *arguments, stdout=out)
    return out.getvalue()


def test_an_untouched_log_verifies_across_batches_and_its_head_stays_in_the_chain(db, monkeypatch):
    monkeypatch.setattr(chain, "BATCH", 3)
    write(10)
    head = verify().split()[-1]
    write(2)
    later = verify("--head", head.upper())
    assert "Entries: 12" in later
    assert head not in later


@pytest.mark.parametrize("table", ["audit_entry", "audit_link"])
@pytest.mark.parametrize("statement", ["UPDATE {} SET {} = 0", "DELETE FROM {}"])
def test_the_database_refuses_changes(db, table, statement):
    write(1)
    chain.seal()
    column = "id" if table == "audit_entry" else "position"
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(statement.format(table, column))


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize(
    "change",
    ["kind = 'x'", "actor = 'x'", "subject = 'x'", "data = '{}'", "at = at + '1 microsecond'"],
)
def test_the_first_altered_entry_is_named_even_before_it_was_sealed(db, sealed, change):
    ids = write(5)
    if sealed:
        chain.seal()
    tamper(f"UPDATE audit_entry SET {change} WHERE id IN ({ids[2]}, {ids[4]})")
    with pytest.raises(CommandError, match=f"Entry {ids[2]} was altered"):
        verify()


@pytest.mark.parametrize("index", [0, 2, 4])
def test_a_removed_entry_is_named(db, index):
    ids = write(5)
    tamper(f"DELETE FROM audit_entry WHERE id = {ids[index]}")
    with pytest.raises(CommandError, match=f"Entry {ids[index]} was removed"):
        verify()


def test_an_entry_removed_with_its_link_is_placed(db):
    ids = write(3)
    chain.seal()
    tamper(
        f"DELETE FROM audit_entry WHERE id = {ids[1]}", "DELETE FROM audit_link WHERE position = 2"
    )
    with pytest.raises(CommandError, match=f"after entry {ids[0]} and before entry {ids[2]}"):
        verify()


@pytest.mark.parametrize("table, column", [("audit_entry", "id"), ("audit_link", "entry_id")])
def test_swapped_entries_are_named(db, table, column):
    _, a, b, _ = write(4)
    chain.seal()
    moves = [(a, -1), (b, a), (-1, b)]
    tamper(*(f"UPDATE {table} SET {column} = {new} WHERE {column} = {old}" for old, new in moves))
    with pytest.raises(CommandError, match=f"Entry ({a}|{b}) was altered or reordered"):
        verify()


def test_an_entry_slipped_in_is_named(db):
    write(2)
    tamper("INSERT INTO audit_entry (id, kind, actor, subject, data) VALUES (0, '', '', '', '')")
    with pytest.raises(CommandError, match="Entry 0 is outside the chain"):
        verify()


def test_a_log_cut_short_is_caught_by_a_head_kept_elsewhere(db):
    ids = write(3)
    head = verify().split()[-1]
    tamper(
        f"DELETE FROM audit_entry WHERE id = {ids[2]}", "DELETE FROM audit_link WHERE position = 3"
    )
    assert "intact" in verify()
    with pytest.raises(CommandError, match="cut short"):
        verify("--head", head)


def test_an_open_transaction_holds_nobody_up_and_its_entry_is_linked_late(transactional_db):
    connection.ensure_connection()
    info = connection.connection.info
    with psycopg.connect(info.dsn, password=info.password) as slow:
        slow.execute(
            "INSERT INTO audit_entry (kind, actor, subject, data) VALUES ('a', '', '', '')"
        )
        with transaction.atomic():
            record("rolled.back", actor="", subject="")
            transaction.set_rollback(True)
        write(2)
        assert chain.verify().entries == 2
    assert chain.verify().entries == 3


def test_several_processes_can_write_and_seal_at_once(transactional_db):
    def work():
        for _ in range(15):
            write(1)
            chain.seal_if_due()
        connection.close()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Link.objects.count() == chain.verify().entries == 60
