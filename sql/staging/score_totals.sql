{% from "macros/totals.sql" import label_columns, loan_sums %}
SELECT
  as_of,
  CAST(FLOOR(score) AS INT) AS score,
  rating,
  {{ loan_sums(settings, has_balance) }},
  {{ label_columns(settings) }},
  {{ spec.fingerprint }} AS model,
  {{ is_backtest }} AS is_backtest
FROM {{ ref("scored_loans") }}
GROUP BY 1, 2, 3
