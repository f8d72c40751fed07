SELECT feature, bin, points, loans, defaults, woe
FROM {{ ref("scorecard_history") }}
WHERE as_of = (SELECT MAX(as_of) FROM {{ ref("portfolio_summary") }})
ORDER BY position
