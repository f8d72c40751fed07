SELECT as_of, SUM(el) AS el FROM {{ ref('loan_scores_history') }} GROUP BY as_of
