SELECT {{ id }}, as_of, pd, lgd, ead, break_even_rate
FROM {{ ref("scored_loans") }}
WHERE target_rate IS NULL AND creditsql_earning_balance IS DISTINCT FROM 0
