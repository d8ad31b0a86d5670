-- Statements over many calls at once, where making a model of each would cost most of the time.

-- name: stage
-- The `Stage` of a call `c` in a run `r`.
CASE
    WHEN c.status = 'pending' THEN 0
    WHEN c.execution = 'succeeded' OR c.status NOT IN ('allowed', 'approved', 'edited') THEN 2
    WHEN c.execution IN ('started', 'unknown') AND r.finished_at > now() - interval '1 day' THEN 1
    WHEN r.finished_at IS NULL THEN 1 ELSE 2
END

-- name: words
-- What a search looks in. The reason for an allow is the same few words on most calls.
history_words(concat_ws(' ', left(c.name, 300), c.search,
    left(CASE WHEN c.status != 'allowed' THEN c.reason END, 1000),
    (SELECT left(message, 2000) FROM ledger_decision WHERE id = c.decision_id)))

-- name: copy
-- Writes the calls' listings, and adds to the tallies what has not been counted yet.
WITH seen AS MATERIALIZED (
    SELECT c.id, c.created_at, judgement.risk, c.agent_id, r.starter_id, {stage} AS stage,
        left(c.name, %(longest_name)s) AS name, c.status, c.execution,
        CASE WHEN faults IS NULL THEN coalesce(reviewer, '') ELSE '' END AS decided_by,
        {words} AS words, c.ruling, c.basis, l.id IS NULL AS new,
        c.ruling = 'ask' AND c.status != 'pending' AND coalesce(l.stage, 0) = 0 AS answered,
        coalesce(c.decided_at, c.created_at) AS answered_at,
        greatest(date_part('epoch', c.decided_at - c.created_at), 0) AS wait,
        c.status IN ('approved', 'edited', 'rejected', 'responded') AS by_person,
        milliseconds AS ms, input_tokens AS input, output_tokens AS output
    FROM ledger_call c JOIN runs_run r ON r.id = c.run_id {joins}
    LEFT JOIN history_listing l ON l.id = c.id AND l.id = ANY(%(ids)s)
    WHERE c.id = ANY(%(ids)s)
), listed AS (
    INSERT INTO history_listing
        (id, created_at, risk, agent_id, starter, stage, name, status, execution, decided_by, words)
    SELECT id, created_at, risk, agent_id, starter_id, stage, name, status, execution, decided_by,
        words
    FROM seen ORDER BY id
    ON CONFLICT (id) DO UPDATE SET stage = excluded.stage, status = excluded.status,
        execution = excluded.execution, decided_by = excluded.decided_by, words = excluded.words
)
INSERT INTO history_tally (span, start, agent_id, measure, label, outcome, count, total)
SELECT span, date_bin(length, at, 'epoch'), agent_id, measure, label, outcome, count(*), sum(amount)
FROM seen, LATERAL (VALUES
    (new AND basis != ALL(%(unruled)s), created_at, 'ruling', ruling, '', 0),
    (new AND basis = ANY(%(unruled)s), created_at, 'unruled', basis, '', 0),
    (new AND risk IS NOT NULL, created_at, 'latency',
        width_bucket(ms, %(ms)s::float[])::text, '', ms),
    (new AND risk IS NOT NULL, created_at, 'tokens', 'input', '', input),
    (new AND risk IS NOT NULL, created_at, 'tokens', 'output', '', output),
    (new AND basis = 'judge_failed', created_at, 'failure', '', '', 0),
    (answered, answered_at, 'answered', '', status, 0),
    (answered AND by_person, answered_at, 'wait',
        width_bucket(wait, %(waits)s::float[])::text, '', wait),
    (answered AND by_person AND risk IS NOT NULL, answered_at, 'band',
        least(floor(risk * 10), 9)::text, status, 0),
    (answered AND basis != ALL(%(own)s), answered_at, 'tool', name, status, wait)
) AS fact (holds, at, measure, label, outcome, amount), (VALUES
    ('minute', interval '1 minute', %(minute)s::timestamptz),
    ('quarter', interval '15 minutes', %(quarter)s),
    ('day', interval '1 day', '-infinity')
) AS spans (span, length, kept_from)
WHERE holds AND at > kept_from
GROUP BY 1, 2, 3, 4, 5, 6
ON CONFLICT (span, start, agent_id, measure, label, outcome) DO UPDATE
SET count = history_tally.count + excluded.count, total = history_tally.total + excluded.total

-- name: tallied
-- The sums for each of several ranges of time.
SELECT r.place, sums.*
FROM unnest(%(spans)s::text[], %(starts)s::timestamptz[], %(ends)s::timestamptz[])
    WITH ORDINALITY r (span, since, until, place), LATERAL (
    SELECT measure, label, sum(count)::bigint AS count, sum(total)::bigint AS total
    FROM history_tally
    WHERE span = r.span AND start >= r.since AND start < r.until AND measure = ANY(%(measures)s)
        AND agent_id = coalesce(%(agent)s::bigint, agent_id)
    GROUP BY measure, label
) sums

-- name: outdated
(SELECT id FROM history_listing WHERE stage = 0
    EXCEPT SELECT id FROM ledger_call WHERE status = 'pending')
UNION ALL
SELECT id FROM history_listing l WHERE stage = 1 AND 1 != (
    SELECT {stage} FROM ledger_call c JOIN runs_run r ON r.id = c.run_id WHERE c.id = l.id
)
LIMIT %s

-- name: iso_time
'YYYY-MM-DD"T"HH24:MI:SS.US"+00:00"'

-- name: export
-- Postgres spells out ids and times: making Python objects of them cost most of an export.
SELECT c.id::text, to_char(c.created_at AT TIME ZONE 'UTC', {iso_time}), agent_id, run_id::text,
    tool_call_id, name, c.args, edited_args, ruling, basis, reason, policy_id, risk, p_destructive,
    p_matches_request, status, CASE WHEN faults IS NULL THEN coalesce(reviewer, '') ELSE '' END,
    to_char(decided_at AT TIME ZONE 'UTC', {iso_time}),
    CASE WHEN faults IS NULL THEN coalesce(message, '') ELSE '' END, execution,
    to_char(stored_result.created_at AT TIME ZONE 'UTC', {iso_time}), marked, approvals,
    secret <> '[]'
FROM ({{calls}}) c {joins} ORDER BY c.id DESC
