-- What an open run page asks after each event.

-- name: state
-- The fingerprint changes whenever the page would.
SELECT agent_id, starter_id, thread_id, concat(
    status, attempts,
    (SELECT max(id) FROM runs_runmessage WHERE run_id = r.id),
    (SELECT sum(hashtext(id || status || execution)) FROM ledger_call WHERE run_id = r.id),
    (SELECT sum(hashtext(id || status)) FROM runs_interrupt WHERE run_id = r.id),
    (
        SELECT string_agg(k.status, '' ORDER BY k.id) FROM front_desk_child c
        JOIN runs_run k ON k.id IN (c.run_id, c.routing_id)
        WHERE c.routing_id IN (r.id, (SELECT routing_id FROM front_desk_child WHERE run_id = r.id))
    )
) AS fingerprint
FROM runs_run r WHERE id = %s
