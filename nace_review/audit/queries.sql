-- name: take
WITH taken AS (
    DELETE FROM audit_unsealed
    WHERE entry_id = ANY (ARRAY(SELECT entry_id FROM audit_unsealed ORDER BY 1 LIMIT %s))
    RETURNING entry_id, digest
)
SELECT entry_id, digest FROM taken ORDER BY 1

-- name: append
INSERT INTO audit_link (position, entry_id, hash)
SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::bytea[])

-- name: walk
SELECT l.position, l.hash, l.entry_id, (extract(epoch FROM e.at) * 1000000)::bigint,
       e.kind, e.actor, e.subject, e.data
FROM audit_link l LEFT JOIN audit_entry e ON e.id = l.entry_id
ORDER BY l.position
