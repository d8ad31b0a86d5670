-- The statements on the hot path of a call. `nace_review.db.statements` reads them.

-- name: current
-- The run, while its lease is held and the policy that ruled is still the live one.
{held}, current AS (
    SELECT id FROM held WHERE ledger_live_policy(agent_id) IS NOT DISTINCT FROM %(policy)s
)

-- name: stop_starting
-- Waits for an agent's calls that are starting. `ledger_live_policy` holds back any others.
SELECT pg_advisory_xact_lock(hashtextextended('policy', %s))

-- name: reserve
-- Counts the call against its budgets, if every one has room. A migration defines the function.
SELECT %(charges)s::json IS NULL OR ledger_reserve(%(id)s, %(charges)s::json)

-- name: stands
-- The lock makes a revocation wait for the calls that are starting under its standing approval.
SELECT %(standing)s::uuid IS NULL OR EXISTS (
    SELECT FROM ledger_standing
    WHERE call_id = %(standing)s AND revoked_at IS NULL AND until > now() FOR SHARE
) AS stands

-- name: record
WITH {current}, cleared AS MATERIALIZED (
    SELECT CASE WHEN ({stands}) THEN ({reserve}) END AS ok FROM current
), changed AS (
    INSERT INTO ledger_call
    SELECT c.* FROM cleared, json_populate_recordset(NULL::ledger_call, %(call)s) c WHERE ok
    RETURNING id
), brief AS (
    INSERT INTO ledger_brief
    SELECT b.* FROM changed, json_populate_recordset(NULL::ledger_brief, %(brief)s) b
), judgement AS (
    INSERT INTO ledger_judgement
    SELECT j.* FROM changed, json_populate_recordset(NULL::ledger_judgement, %(judgement)s) j
), {audit}
SELECT id FROM changed

-- name: start
WITH {current}, due AS MATERIALIZED (
    SELECT id FROM ledger_call
    WHERE id = %(id)s AND run_id IN (SELECT id FROM current) AND execution = %(was)s
        AND status IN ('allowed', 'approved', 'edited') FOR NO KEY UPDATE
), cleared AS MATERIALIZED (
    SELECT CASE WHEN ({stands}) THEN ({reserve}) END AS ok FROM due
), changed AS (
    UPDATE ledger_call SET execution = 'started', started_at = now(),
        edited_args = coalesce(%(edited)s, edited_args)
    WHERE id = %(id)s AND (SELECT ok FROM cleared)
)
SELECT ok FROM cleared

-- name: finish
WITH {last_held}, changed AS (
    UPDATE ledger_call SET execution = %(execution)s
    WHERE id = %(call)s AND run_id IN (SELECT id FROM held)
        AND execution IN ('started', 'unknown', %(execution)s)
    RETURNING id
)
INSERT INTO ledger_result (call_id, created_at, shown, outcome, terms)
SELECT id, now(), %(shown)s, %(outcome)s, %(terms)s::int[] FROM changed
ON CONFLICT (call_id) DO UPDATE SET created_at = excluded.created_at, shown = excluded.shown,
    outcome = excluded.outcome, terms = excluded.terms
RETURNING created_at

-- name: of_run
SELECT {detailed} FROM ledger_call c {joins} WHERE c.run_id = %s ORDER BY c.id

-- name: by_index_only
-- The planner does not see how long a result's terms are, and would rather read them all.
SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)

-- name: results_with_terms
SELECT call_id FROM json_array_elements(%(wanted)s::json) wanted (terms), LATERAL (
    SELECT call_id FROM ledger_result
    WHERE terms @> ARRAY(SELECT json_array_elements_text(wanted.terms)::int) LIMIT %(most)s
) holding

-- name: to_decide
SELECT {detailed}, p.document, r.starter_id, r.thread_id, r.context, r.started_by, r.end_user,
    r.outside, a.context_schema, a.forbid_self_approval, {groups} AS groups,
    r.status IN ('queued', 'running', 'waiting') AS active
FROM ledger_call c {joins} JOIN runs_run r ON r.id = c.run_id {with_policy}
WHERE c.id = %s

-- name: locked_run
-- A person's answer locks the run first, so that it can neither deadlock nor be missed.
run AS (
    SELECT id FROM runs_run
    WHERE id = %(run)s AND status IN ('queued', 'running', 'waiting') FOR NO KEY UPDATE
)

-- name: resume
UPDATE runs_run SET nudged = true, queued_at = now(),
    status = CASE WHEN lease IS NULL THEN 'queued' ELSE 'running' END
WHERE id = %(run)s AND EXISTS (SELECT FROM changed) RETURNING status

-- name: as_seen
-- No approval or edit has come or gone since the call was read.
revision = %(seen_revision)s AND approvals::jsonb IS NOT DISTINCT FROM %(seen_approvals)s::jsonb

-- name: counted
edited_args = %(edited)s, needs = %(needs)s, approvals = %(approvals)s, revision = %(revision)s

-- name: decision
decision AS (
    INSERT INTO ledger_decision
    SELECT d.* FROM changed, json_populate_recordset(NULL::ledger_decision, %(decision)s) d
)

-- name: recount
-- A change to its approvals, or an edit, that leaves the call pending, so its run is not resumed.
WITH {locked_run}, changed AS (
    UPDATE ledger_call SET {counted}, escalate_at = %(escalate_at)s, decision_id = NULL,
        assignee = CASE WHEN assignee::json ->> 'user' = %(actor)s THEN NULL ELSE assignee END
    WHERE id = %(id)s AND run_id IN (SELECT id FROM run) AND status = 'pending'
        AND deadline > clock_timestamp() AND {as_seen}
    RETURNING id
), {decision}, {audit}
SELECT id FROM changed

-- name: settle
WITH {locked_run}, changed AS (
    UPDATE ledger_call SET status = %(status)s, decided_at = now(), decision_id = %(decision_id)s,
        {counted}, reason = %(reason)s
    WHERE id = %(id)s AND run_id IN (SELECT id FROM run) AND status = 'pending' AND {as_seen}
        AND (deadline <= clock_timestamp()) = (%(status)s = 'expired')
    RETURNING id
), {decision}, {audit}
{resume}

-- name: answer
WITH {locked_run}, changed AS (
    UPDATE runs_interrupt SET status = 'answered', answer = %(answer)s, answered_by = %(actor)s,
        answered_at = now(), error = ''
    WHERE id = %(id)s AND run_id IN (SELECT id FROM run) AND status = 'pending'
        AND coalesce(deadline > clock_timestamp(), true)
    RETURNING id
), {audit}
{resume}

-- name: spent
SELECT ledger_spent(account, seconds) AS spent
FROM unnest(%s::text[], %s::int[]) WITH ORDINALITY due (account, seconds, place) ORDER BY place

-- name: add_spends
INSERT INTO ledger_spend SELECT * FROM json_populate_recordset(NULL::ledger_spend, %s)
ON CONFLICT DO NOTHING

-- name: total_spends
UPDATE ledger_spend s SET total = n.total FROM (
    SELECT call_id, account, sum(amount) OVER (PARTITION BY account ORDER BY at, call_id) AS total
    FROM ledger_spend WHERE account IN (SELECT unnest(%s::text[]))
) n WHERE (s.call_id, s.account) = (n.call_id, n.account) AND s.total <> n.total

-- name: standing_for
SELECT s.*, u.is_superuser, a.forbid_self_approval, {groups} AS groups,
    coalesce(member.ids, '{{}}') AS group_ids, coalesce(member.names, '{{}}') AS group_names
FROM ledger_standing s JOIN auth_user u ON u.id = s.user_id AND u.is_active
JOIN agents_agent a ON a.id = s.agent_id, LATERAL (
    SELECT array_agg(g.id) AS ids, array_agg(g.name::text) AS names
    FROM auth_user_groups m JOIN auth_group g ON g.id = m.group_id WHERE m.user_id = u.id
) member
WHERE s.place IN (%(run)s, %(thread)s, %(agent)s) AND s.tool = %(tool)s AND s.until > now()
    AND s.revoked_at IS NULL
ORDER BY s."when" <> '', s.call_id
