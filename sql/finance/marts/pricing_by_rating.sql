{% from "finance/summaries.sql" import pricing_columns %}
SELECT as_of, rating, {{ pricing_columns(summed_columns) }}
FROM {{ ref("pricing_totals_history") }}
GROUP BY as_of, rating
ORDER BY as_of, rating
