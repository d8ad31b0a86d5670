-- The inbox's statements, which run for every change that an open page is told of.

-- name: row
c.id::text, c.run_id::text AS run, c.status, c.created_at, c.agent_id, a.slug AS agent,
    a.name AS agent_name, c.deadline, c.assignee::json,
    (SELECT starter_id FROM runs_run WHERE id = c.run_id)

-- name: calls
-- A row shows only the start of a value, so a large one is not even fetched.
SELECT {row}, c.name, c.execution, c.needs::json, c.approvals::json,
    c.basis, j.risk, c.concern, c.planted, c.warn,
    c.secret <> '[]' AS recorded,
    CASE WHEN octet_length(coalesce(c.edited_args, c.args)) < 8000
        THEN coalesce(c.edited_args, c.args) END AS value
FROM ledger_call c JOIN agents_agent a ON a.id = c.agent_id
LEFT JOIN ledger_judgement j ON j.call_id = c.id

-- name: interrupts
SELECT {row}, c.kind, (SELECT thread_id FROM runs_run WHERE id = c.run_id),
    CASE WHEN octet_length(c.value) < 8000 THEN c.value END AS value
FROM runs_interrupt c JOIN agents_agent a ON a.id = c.agent_id AND NOT c.carded

-- name: mine
(c.assignee::jsonb ->> 'user' = %(me)s OR c.assignee::jsonb -> 'groups' ?| %(groups)s::text[])

-- name: my_call
-- One that nobody has is with the groups that its rules name.
({mine} OR c.assignee IS NULL
    AND jsonb_path_query_array(c.needs::jsonb, '$[*].reviewers[*]') ?| %(groups)s::text[])

-- name: pending
(
    SELECT id, agent_id, run_id, name, 'call' AS type FROM ledger_call WHERE status = 'pending'
    UNION ALL
    SELECT id, agent_id, run_id, NULL, 'interrupt' FROM runs_interrupt
    WHERE status = 'pending' AND NOT carded
) pending

-- name: pending_counts
SELECT a.id, a.slug, a.name AS agent_name, t.name, t.count
FROM (SELECT agent_id, name, count(*) FROM {pending} GROUP BY 1, 2) t
JOIN agents_agent a ON a.id = t.agent_id

-- name: pending_checksum
-- The last 60 bits of an id are random, so their sum stands for the whole set.
SELECT coalesce(sum(('x' || right(replace(id::text, '-', ''), 15))::bit(60)::bigint), 0) AS sum
FROM {pending}

-- name: all_pending
SELECT id::text, type, agent_id, run_id::text AS run FROM {pending}

-- name: viewers
-- The user behind each session or token that is still valid.
WITH valid AS (
    SELECT key, user_id FROM unnest(%(keys)s::text[], %(users)s::bigint[]) AS given (key, user_id)
    WHERE EXISTS (SELECT FROM django_session WHERE session_key = key AND expire_date > now())
       OR EXISTS (SELECT FROM accounts_token t WHERE digest = key AND {live_token})
)
SELECT valid.key, u.id, u.username, u.is_superuser, u.password, (
    SELECT json_object_agg(g.id, g.name) FROM auth_user_groups m
    JOIN auth_group g ON g.id = m.group_id WHERE m.user_id = u.id
) AS groups
FROM valid JOIN auth_user u ON u.id = valid.user_id AND u.is_active
