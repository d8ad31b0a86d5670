-- The calls of an outside run that bear on one request. `nace_review.db.statements` reads them.

-- name: with_those_around
-- The `wanted` calls, those that they follow, and the latest that had secrets.
SELECT {detailed} FROM ledger_call c {joins}
WHERE c.id = ANY(ARRAY(
    SELECT id FROM wanted
    UNION ALL SELECT follows_id FROM wanted
    UNION ALL (
        SELECT id FROM ledger_call WHERE run_id = %(run)s AND NOT (secret = '[]')
        ORDER BY id DESC LIMIT {recent}
    )
)) ORDER BY c.id

-- name: of_run
SELECT id, follows_id FROM ledger_call WHERE run_id = %(run)s

-- name: about
WITH wanted AS ({of_run} AND id = %(call)s) {with_those_around}

-- name: before
-- Each branch has an index of its own.
WITH parent AS ({of_run} AND key = %(parent)s AND %(parent)s <> ''), wanted AS (
    {of_run} AND key = %(key)s
    UNION ALL {of_run} AND likeness = %(likeness)s
        AND status IN ('rejected', 'expired', 'blocked', 'approved', 'edited')
        AND NOT (basis = 'repeat')
        AND (status NOT IN ('approved', 'edited') OR execution = 'suspended')
    UNION ALL (
        {of_run} AND likeness = %(likeness)s AND execution <> 'not_run' ORDER BY id DESC LIMIT 1
    )
    UNION ALL SELECT id, follows_id FROM (
        SELECT id, follows_id, name, execution, basis FROM ledger_call WHERE run_id = %(run)s
        ORDER BY id DESC LIMIT {look_back}
    ) latest
    WHERE name = %(name)s AND (execution IN ('failed', 'unknown') OR basis = 'unknown_outcome')
    UNION ALL ({of_run} AND name = %(name)s AND changes_shell AND execution <> 'not_run' LIMIT 1)
    UNION ALL {of_run} AND name = %(name)s AND abandoned
    UNION ALL SELECT id, follows_id FROM parent
    UNION ALL SELECT child.id, child.follows_id FROM parent, LATERAL (
        {of_run} AND id > parent.id AND follows_id = parent.id
    ) child
) {with_those_around}

-- name: shown
SELECT key FROM runs_runmessage
WHERE thread_id = %(thread)s AND key = ANY((SELECT %(keys)s::text[])::text[])

-- name: show
-- It does not wait for the disk: the call's next write does, and the next call brings these again.
WITH {held}, {add_messages} SELECT set_config('synchronous_commit', 'off', true) FROM held
