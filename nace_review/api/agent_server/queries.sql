-- name: agents
SELECT {agent_columns} FROM agents_agent a
WHERE (a.slug = %(name)s OR a.graph = %(name)s) AND NOT a.removed AND a.kind <> 'outside'

-- name: interrupted
-- The run `r` waits for nothing but an answer to its graph's own interrupt.
(r.status = 'waiting'
    AND EXISTS(SELECT FROM runs_interrupt WHERE run_id = r.id AND status = 'pending')
    AND NOT EXISTS(
        SELECT FROM ledger_call WHERE run_id = r.id AND status = 'pending' AND interrupt_id IS NULL
    ))

-- name: progress
-- Subqueries hide the arrays' lengths, or Postgres would plan it anew each time.
SELECT c.ending, r.id AS run_id, r.status AS run_status, r.attempts, r.error, r.finished_at,
    coalesce(r.finished_at, r.queued_at, c.created_at) AS updated_at, {interrupted} AS interrupted,
    EXISTS(
        SELECT FROM streams_clientrun WHERE thread_id = r.thread_id AND unstarted IS NOT NULL
    ) AS followed
FROM unnest((SELECT %s::uuid[]), (SELECT %s::uuid[])) WITH ORDINALITY w (id, run_id, place)
LEFT JOIN streams_clientrun c ON c.id = w.id
LEFT JOIN runs_run r ON r.id = coalesce(c.run_id, w.run_id)
ORDER BY w.place

-- name: is_update
-- The run `r` only changed or copied a state.
(r.request IS NOT NULL AND NOT EXISTS(SELECT FROM streams_clientrun WHERE id = r.id))

-- name: thread_status
CASE WHEN EXISTS(
    SELECT FROM streams_clientrun WHERE thread_id = runs_thread.id AND unstarted IS NOT NULL
) THEN 'busy' ELSE coalesce((
    SELECT CASE WHEN {interrupted} THEN 'interrupted'
        WHEN r.status IN ('queued', 'running', 'waiting') THEN 'busy'
        WHEN r.status = 'failed' AND NOT {is_update} THEN 'error' END
    FROM runs_run r WHERE r.thread_id = runs_thread.id ORDER BY r.id DESC LIMIT 1
), 'idle') END

-- name: last_output
SELECT r.output FROM runs_run r
WHERE r.thread_id = %s AND r.status = 'succeeded' AND NOT {is_update} ORDER BY r.id DESC LIMIT 1

-- name: lock
-- Starts on one thread take turns. Not by its row, which a worker locks only after its run's.
SELECT pg_advisory_xact_lock(hashtextextended(%s, 19))

-- name: active
SELECT r.id, {interrupted} AS interrupted, EXISTS(
    SELECT FROM streams_clientrun
    WHERE thread_id = t.id AND unstarted IS NOT NULL AND start_after <= now()
) AS queued, t.agent_id
FROM runs_thread t
LEFT JOIN runs_run r ON r.thread_id = t.id AND r.status IN ('queued', 'running', 'waiting')
WHERE t.id = %s AND t.deleted_at IS NULL

-- name: due
SELECT DISTINCT c.thread_id FROM streams_clientrun c
WHERE c.unstarted IS NOT NULL AND c.start_after <= now() AND NOT EXISTS(
    SELECT FROM runs_run r WHERE r.thread_id = c.thread_id
        AND r.status IN ('queued', 'running', 'waiting') AND NOT {interrupted}
)

-- name: add
WITH thread AS (
    UPDATE runs_thread SET agent_id = %(agent)s, metadata = metadata || %(metadata)s::jsonb,
        updated_at = now()
    WHERE id = %(thread)s AND purged_at IS NULL RETURNING id
), run AS (
    INSERT INTO runs_run SELECT r.* FROM thread, json_populate_recordset(NULL::runs_run, %(run)s) r
), client_run AS (
    INSERT INTO streams_clientrun
    SELECT c.* FROM thread, json_populate_recordset(NULL::streams_clientrun, %(client_run)s) c
)
SELECT id FROM thread

-- name: checkpoint
SELECT checkpoint_id, (checkpoint->>'ts')::timestamptz AS at, checkpoint_ns = '' AND NOT EXISTS(
    SELECT FROM checkpoints
    WHERE thread_id = c.thread_id AND checkpoint_ns = '' AND checkpoint_id > c.checkpoint_id
) AS latest
FROM checkpoints c WHERE thread_id = %(thread)s AND checkpoint_ns = %(namespace)s
    AND checkpoint_id = coalesce(%(id)s, checkpoint_id)
ORDER BY checkpoint_id DESC LIMIT 1

-- name: roll_back
WITH gone AS (
    DELETE FROM checkpoints WHERE thread_id = %(thread)s AND metadata->>'nace_run' = %(run)s
    RETURNING checkpoint_ns, checkpoint_id, parent_checkpoint_id, metadata->>'source' AS source
)
DELETE FROM checkpoint_writes w USING gone g
WHERE w.thread_id = %(thread)s AND w.checkpoint_ns = g.checkpoint_ns AND (
    w.checkpoint_id = g.checkpoint_id
    -- LangGraph keeps an input to a delta channel with the checkpoint before.
    OR (g.source = 'input' AND w.checkpoint_id = g.parent_checkpoint_id AND w.task_path = '')
)

-- name: new_thread
INSERT INTO runs_thread SELECT * FROM json_populate_recordset(NULL::runs_thread, %s)
ON CONFLICT DO NOTHING RETURNING id
