from django.db import migrations

TRIGGERS = """
CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'The audit log is append-only' USING ERRCODE = 'restrict_violation';
END $$;

CREATE TRIGGER never_changed BEFORE UPDATE OR DELETE ON audit_entry EXECUTE FUNCTION audit_refuse();
CREATE TRIGGER never_changed BEFORE UPDATE OR DELETE ON audit_link EXECUTE FUNCTION audit_refuse();
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON audit_entry EXECUTE FUNCTION audit_refuse();
CREATE TRIGGER never_emptied BEFORE TRUNCATE ON audit_link EXECUTE FUNCTION audit_refuse();

CREATE FUNCTION audit_note_digest() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit_unsealed (entry_id, digest) VALUES (NEW.id, sha256(convert_to(concat_ws(' ',
        NEW.id,
        (extract(epoch FROM NEW.at) * 1000000)::bigint,
        length(NEW.kind) || ':' || NEW.kind,
        length(NEW.actor) || ':' || NEW.actor,
        length(NEW.subject) || ':' || NEW.subject,
        length(NEW.data) || ':' || NEW.data
    ), 'UTF8')));
    RETURN NULL;
END $$;

CREATE TRIGGER note_digest AFTER INSERT ON audit_entry
FOR EACH ROW EXECUTE FUNCTION audit_note_digest();
"""


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [
        migrations.RunSQL([TRIGGERS], "DROP FUNCTION audit_refuse, audit_note_digest CASCADE")
    ]
