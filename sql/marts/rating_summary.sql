{% from "macros/totals.sql" import summary_columns %}
SELECT as_of, rating, {{ summary_columns() }}
FROM {{ ref("score_totals_history") }}
GROUP BY as_of, rating
ORDER BY as_of, rating
