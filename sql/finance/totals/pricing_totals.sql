{# Over the performing loans that have a balance. Rates are weighted by that balance. #}
{% from "finance/summaries.sql" import loan_sums %}
SELECT
  as_of,
  rating,
  COUNT(*) AS loans,
  SUM(creditsql_earning_balance) AS balance,
  SUM(creditsql_earning_balance + 0 * target_rate) AS priced_balance,
  SUM(creditsql_earning_balance * break_even_rate + 0 * target_rate) AS break_even_rate_sum,
  SUM(creditsql_earning_balance * target_rate) AS target_rate_sum,
  {% if "rate_gap" in output_names %}
    SUM(creditsql_earning_balance * (target_rate - rate_gap)) AS interest_rate_sum,
    COUNT(CASE WHEN target_rate - rate_gap < break_even_rate THEN 1 END) AS below_break_even,
    COUNT(CASE WHEN rate_gap > 0 THEN 1 END) AS below_target,
  {% else %}
    CAST(NULL AS DOUBLE) AS interest_rate_sum,
    CAST(NULL AS BIGINT) AS below_break_even,
    CAST(NULL AS BIGINT) AS below_target,
  {% endif %}
  {{ loan_sums(summed_columns, settings) }}
  COUNT(*) - COUNT(target_rate) AS unscored_loans
FROM {{ ref("scored_loans") }}
WHERE creditsql_earning_balance IS DISTINCT FROM 0
GROUP BY 1, 2
