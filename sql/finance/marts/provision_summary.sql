{% from "finance/summaries.sql" import provision_columns %}
SELECT as_of, {{ provision_columns(summed_columns) }}
FROM {{ ref("provision_totals_history") }}
GROUP BY as_of
ORDER BY as_of
