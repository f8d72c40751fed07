{% from "finance/summaries.sql" import pricing_columns %}
SELECT as_of, {{ pricing_columns(summed_columns) }}
FROM {{ ref("pricing_totals_history") }}
GROUP BY as_of
ORDER BY as_of
