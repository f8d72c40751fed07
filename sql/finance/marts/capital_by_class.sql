{% from "finance/summaries.sql" import capital_columns %}
SELECT as_of, asset_class, {{ capital_columns(summed_columns) }}
FROM {{ ref("capital_totals_history") }}
GROUP BY as_of, asset_class
ORDER BY as_of, asset_class
