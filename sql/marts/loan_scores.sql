SELECT *
FROM {{ ref("loan_scores_history") }}
WHERE as_of = (SELECT MAX(as_of) FROM {{ ref("portfolio_summary") }})
