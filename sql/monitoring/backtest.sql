{# The back-test of a portfolio whose rows hold their own outcomes. A date with no default is too recent to evaluate. #}
{% from "macros/backtest.sql" import select_default_rates %}
WITH outcomes AS (
  SELECT as_of, rating, SUM(outcomes) AS loans, SUM(defaults) AS defaults, SUM(pd_of_outcomes) AS pd_sum
  FROM {{ ref("score_totals_history") }}
  WHERE outcomes > 0 AND as_of IN (SELECT as_of FROM {{ ref("score_totals_history") }} WHERE defaults > 0)
  GROUP BY 1, 2
)
{{ select_default_rates() }}
