{% from "macros/totals.sql" import summary_columns %}
SELECT as_of, {{ summary_columns() }}, model, is_backtest
FROM {{ ref("score_totals_history") }}
GROUP BY as_of, model, is_backtest
ORDER BY as_of
