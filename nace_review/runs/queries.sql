-- The statements on the hot path of a run. `nace_review.db.statements` reads them.

-- name: held
-- Every write of a leaseholder selects from this. The lock keeps the lease from passing meanwhile.
held AS (
    SELECT id, agent_id FROM runs_run
    WHERE id = %(run)s AND lease = %(lease)s AND status IN ('running', 'waiting') FOR SHARE
)

-- name: last_held
-- Also after the run has ended, since a tool that can't be stopped may still record its result.
held AS (SELECT id, thread_id FROM runs_run WHERE id = %(run)s AND lease = %(lease)s FOR SHARE)

-- name: with_policy
JOIN agents_agent a ON a.id = r.agent_id LEFT JOIN agents_policyversion p ON p.id = a.policy_id

-- name: start
WITH thread AS (
    INSERT INTO runs_thread SELECT * FROM json_populate_recordset(NULL::runs_thread, %s)
)
INSERT INTO runs_run SELECT * FROM json_populate_recordset(NULL::runs_run, %s)

-- name: claim
-- It alone does not wait for the disk. If a crash of Postgres loses it, the run is still queued and
-- its holder can write nothing; and the holder's first write takes it to disk too.
-- A holder that kept the run alive across a pause claims it again, with the lease that it has.
WITH r AS (
    UPDATE runs_run SET status = 'running', nudged = false, attempts = attempts + 1,
        lease = %(lease)s, lease_until = now() + make_interval(secs => %(seconds)s),
        alive = CASE WHEN lease IS NULL THEN '' ELSE alive END,
        lost = CASE WHEN lease IS NULL AND alive <> '' THEN alive ELSE lost END,
        lost_at = CASE WHEN lease IS NULL AND alive <> '' THEN now() ELSE lost_at END
    WHERE id = %(run)s AND CASE WHEN %(kept)s THEN status = 'running' AND lease = %(lease)s
        ELSE status = 'queued' END
    RETURNING *
)
SELECT {lease_columns},
    EXISTS(SELECT FROM runs_run WHERE thread_id = r.thread_id AND id <> r.id) AS follows,
    EXISTS(
        SELECT FROM runs_run WHERE thread_id = r.thread_id AND id <> r.id AND status <> 'succeeded'
    ) AS follows_unfinished,
    EXISTS(SELECT FROM runs_interrupt WHERE run_id = r.id AND NOT used) AS interrupted,
    set_config('synchronous_commit', 'off', true)
FROM r {with_policy}

-- name: earlier
SELECT id, input, said, context, undoes FROM runs_run WHERE thread_id = %s AND id <> %s ORDER BY id

-- name: of_process
SELECT {lease_columns} FROM runs_run r {with_policy}
WHERE r.id = %s AND r.outside AND a.slug = %s AND NOT a.removed

-- name: live_policy
WITH {held} SELECT p.id, p.document FROM held r {with_policy}

-- name: renew
-- It also saves what each run has used, so that its limits hold across a crash.
UPDATE runs_run r SET lease_until = now() + make_interval(secs => %s),
    crashes = CASE WHEN n.steps > r.steps THEN least(crashes, 1) ELSE crashes END,
    steps = greatest(r.steps, n.steps), worked_seconds = greatest(worked_seconds, n.seconds),
    alive = n.alive, version = n.version
FROM unnest(%s::uuid[], %s::uuid[], %s::int[], %s::float[], %s::text[], %s::text[])
    n (id, lease, steps, seconds, alive, version)
WHERE r.id = n.id AND r.lease = n.lease AND status IN ('running', 'waiting')
RETURNING r.lease, r.queued_at

-- name: usage
steps = %(steps)s, worked_seconds = %(seconds)s, alive = %(alive)s, version = %(version)s

-- name: release
-- A decision that came during the lease has set `nudged` on this row, so it can't be missed.
held AS (
    UPDATE runs_run SET queued_at = now(), lease = CASE WHEN %(kept)s THEN lease END,
        lease_until = CASE WHEN %(kept)s THEN lease_until END,
        status = CASE WHEN NOT (nudged OR %(again)s) THEN 'waiting'
            WHEN %(kept)s THEN 'running' ELSE 'queued' END,
        crashes = CASE WHEN %(cut_off)s THEN crashes + 1 ELSE 0 END,
        deaths = CASE WHEN %(cut_off)s THEN %(deaths)s ELSE 0 END, {usage}
    WHERE id = %(run)s AND lease = %(lease)s AND status IN ('running', 'waiting') RETURNING status
)

-- name: end
held AS (
    UPDATE runs_run SET status = %(status)s, output = %(output)s, error = %(error)s,
        traceback = %(traceback)s, finished_at = now(), lease_until = NULL, {usage}
    WHERE id = %(run)s AND lease IS NOT DISTINCT FROM %(lease)s
        AND status IN ('queued', 'running', 'waiting')
    RETURNING id, thread_id AS thread
), page AS (
    INSERT INTO runs_blob (thread_id, digest, data)
    SELECT thread, %(page)s, %(page_data)b FROM held WHERE %(page)s::text IS NOT NULL
    ON CONFLICT DO NOTHING
), interrupts AS (
    UPDATE runs_interrupt SET used = true,
        status = CASE WHEN status = 'pending' THEN 'cancelled' ELSE status END
    WHERE run_id IN (SELECT id FROM held) AND (status = 'pending' OR %(status)s = 'succeeded')
        AND NOT used
    RETURNING id
)

-- name: add_messages
messages AS (
    INSERT INTO runs_runmessage (run_id, thread_id, key, message, images, model, created_at)
    SELECT run_id, thread_id, key, message, images, model, created_at
    FROM held, json_populate_recordset(NULL::runs_runmessage, %(messages)s)
    ON CONFLICT DO NOTHING
)

-- name: store_blob
WITH {last_held}
INSERT INTO runs_blob (thread_id, digest, data) SELECT thread_id, %(digest)s, %(data)b FROM held
ON CONFLICT DO NOTHING

-- name: blobs
SELECT digest, data FROM runs_blob WHERE thread_id = %s AND digest = ANY(%s)
