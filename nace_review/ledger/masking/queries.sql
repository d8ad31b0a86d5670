-- Where a thread's secrets are found.
-- `named` matches JSON that may have a usual secret name as a key.

-- name: marks
-- An array goes in as a subquery. If Postgres saw its length, it would plan every execution anew.
SELECT a.id, p.document, CASE WHEN a.input_schema ~ %(marks)s THEN a.input_schema END AS input,
    ARRAY(SELECT ARRAY[name, schema] FROM agents_tool WHERE agent_id = a.id AND schema ~ %(marks)s)
        AS tools,
    EXISTS (SELECT FROM agents_formersecret WHERE agent_id = a.id) AS had_marks,
    (SELECT true FROM ledger_call WHERE secret <> '[]' ORDER BY run_id LIMIT 1) AS any_recorded
FROM agents_agent a LEFT JOIN agents_policyversion p ON p.id = a.policy_id
WHERE a.id = ANY((SELECT %(agents)s::bigint[])::bigint[])

-- name: recorded
-- A call is recorded with the patterns of those before it, so the latest have them all.
-- Only those are read for the usual names: an outside process may make millions.
runs_run r, LATERAL (
    SELECT * FROM ledger_call WHERE run_id = r.id AND secret <> '[]' ORDER BY id DESC LIMIT 1000
) c

-- name: threads
SELECT t.id, t.agent_id,
    ARRAY(SELECT DISTINCT c.secret FROM {recorded} WHERE r.thread_id = t.id) AS recorded,
    ARRAY(SELECT pattern FROM agents_formersecret
        WHERE agent_id = t.agent_id AND until >= t.created_at) AS former,
    ARRAY(SELECT ARRAY[i.id::text, coalesce(i.response_schema, '{{}}'), coalesce(i.answer, 'null')]
        FROM runs_run r JOIN runs_interrupt i ON i.run_id = r.id
        WHERE r.thread_id = t.id AND (i.response_schema ~ %(marks)s OR i.answer ~* {named})
    ) AS answers,
    ARRAY(SELECT given FROM runs_run, unnest(ARRAY[input, context]) given
        WHERE thread_id = t.id AND CASE WHEN octet_length(given) < 100000 THEN given ~* {named} END
    ) AS given
FROM runs_thread t WHERE t.id = ANY((SELECT %(threads)s::text[])::text[])

-- name: marked_values
SELECT r.thread_id, c.name, c.args, c.edited_args
FROM runs_run r JOIN ledger_call c ON c.run_id = r.id
WHERE r.thread_id = ANY(%(threads)s) AND c.name ^@ ANY(%(starts)s)
UNION ALL
SELECT r.thread_id, c.name, c.args, c.edited_args FROM {recorded}
WHERE r.thread_id = ANY(%(with_usual)s) AND concat(c.args, c.edited_args) ~* '{words}'
UNION ALL
SELECT thread_id, %(input)s, input, NULL FROM runs_run WHERE thread_id = ANY(%(with_input)s)

-- name: runs_with_secrets
SELECT id::text, thread_id FROM runs_run own
WHERE id = ANY(%(runs)s::uuid[]) AND (
    agent_id = ANY(%(marking)s::bigint[]) OR id = ANY(%(recorded)s::uuid[]) OR (
    SELECT true FROM runs_run r, LATERAL (
        SELECT FROM ledger_call WHERE run_id = r.id AND secret <> '[]' ORDER BY id LIMIT 1
    ) c WHERE r.thread_id = own.thread_id LIMIT 1
))
