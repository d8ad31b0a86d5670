-- name: run
-- Its reader adds a condition for who may see it.
SELECT {run_columns}, (SELECT slug FROM agents_agent WHERE id = agent_id),
    (SELECT kind FROM agents_agent WHERE id = agent_id AND r.status = 'waiting'),
    EXISTS(SELECT FROM runs_interrupt WHERE run_id = r.id AND NOT used) AS interrupted
FROM runs_run r WHERE id = %(id)s

-- name: agent
SELECT {agent_columns} FROM agents_agent a WHERE slug = %s AND NOT removed

-- name: slug
SELECT slug FROM agents_agent WHERE id = %s
