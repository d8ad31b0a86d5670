-- name: given
json_to_recordset(%(batches)s::json) s
    (run uuid, lease uuid, stream uuid, number int, events text, told text, state text, parts json)

-- name: store
batches AS (
    INSERT INTO streams_batch (stream, number, events, told, created_at)
    SELECT stream, number, events, told, now() FROM allowed WHERE events IS NOT NULL
    ON CONFLICT DO NOTHING
), parts AS (
    INSERT INTO streams_part (thread_id, "group", number, digest, json)
    SELECT thread_id, p->>0, (p->>1)::int, p->>2, p->>3 FROM allowed, json_array_elements(parts) p
    ON CONFLICT DO NOTHING
), states AS (
    UPDATE runs_thread t SET state = allowed.state, updated_at = now() FROM allowed
    WHERE t.id = allowed.thread_id AND allowed.state IS NOT NULL
)

-- name: append
-- For many runs at once. To wait for one of their locks could deadlock, so that run is left for later.
WITH sent AS (
    SELECT s.*, r.thread_id FROM {given}
    JOIN runs_run r ON r.id = s.run AND r.lease = s.lease AND r.status IN ('running', 'waiting')
), allowed AS (
    SELECT s.* FROM sent s JOIN runs_run r ON r.id = s.run
    WHERE r.lease = s.lease AND r.status IN ('running', 'waiting') FOR SHARE OF r SKIP LOCKED
), {store}
SELECT run, run IN (SELECT run FROM allowed) AS written FROM sent

-- name: along
allowed AS (SELECT s.*, %(thread)s::text AS thread_id FROM held, {given}), {store}

-- name: digests
SELECT "group", array_agg(digest ORDER BY number) AS digests FROM streams_part
WHERE thread_id = %s GROUP BY "group"

-- name: so_far
SELECT max(number) AS last, array_agg(told ORDER BY number) FILTER (WHERE told IS NOT NULL) AS told
FROM streams_batch WHERE stream = %s

-- name: batches
SELECT number, events FROM streams_batch WHERE stream = %s AND number > %s ORDER BY number LIMIT %s

-- name: parts
SELECT p."group", p.number, p.json
FROM unnest(%s::text[], %s::int[], %s::int[]) w (name, first, beyond)
JOIN streams_part p
    ON p.thread_id = %s AND p."group" = w.name AND p.number >= w.first AND p.number < w.beyond

-- name: expire
WITH old AS (
    SELECT b.stream FROM streams_batch b
    JOIN streams_clientrun c ON c.id = b.stream JOIN runs_run r ON r.id = c.run_id
    WHERE b.number = 1 AND b.created_at < %(cutoff)s AND r.finished_at < %(cutoff)s
        AND r.status <> 'failed'
    LIMIT 500
)
DELETE FROM streams_batch WHERE stream IN (SELECT stream FROM old)
