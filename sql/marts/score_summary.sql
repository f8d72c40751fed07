{% from "macros/totals.sql" import summary_columns %}
SELECT as_of, score, {{ summary_columns() }}
FROM {{ ref("score_totals_history") }}
GROUP BY as_of, score
ORDER BY as_of, score
