-- name: authenticate
-- Last use is written at most once a minute, and by one request: the others skip the locked row.
WITH token AS (
    SELECT t.id, t.agent_slug, t.user_id, u.username, u.is_superuser
    FROM accounts_token t LEFT JOIN auth_user u ON u.id = t.user_id
    WHERE t.digest = %s AND {live} AND u.is_active IS NOT FALSE
), used AS (
    UPDATE accounts_token SET last_used_at = statement_timestamp() WHERE id = (
        SELECT id FROM accounts_token WHERE id = (SELECT id FROM token)
          AND (last_used_at IS NULL OR last_used_at < statement_timestamp() - interval '1 minute')
        FOR UPDATE SKIP LOCKED
    )
)
SELECT token.agent_slug, token.user_id, token.username, token.is_superuser, g.id, g.name
FROM token
LEFT JOIN auth_user_groups m ON m.user_id = token.user_id
LEFT JOIN auth_group g ON g.id = m.group_id
