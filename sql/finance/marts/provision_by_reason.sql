{% from "finance/summaries.sql" import provision_columns %}
SELECT as_of, stage, stage_reason, {{ provision_columns(summed_columns) }}
FROM {{ ref("provision_totals_history") }}
GROUP BY as_of, stage, stage_reason
ORDER BY as_of, stage, stage_reason
