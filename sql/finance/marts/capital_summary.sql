{% from "finance/summaries.sql" import capital_columns %}
SELECT as_of, {{ capital_columns(summed_columns) }}
FROM {{ ref("capital_totals_history") }}
GROUP BY as_of
ORDER BY as_of
