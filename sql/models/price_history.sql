{# One row for each company, from its daily equity values. The asset volatility is a fixed point: used to convert each
   day's equity into assets, it is also the volatility of those assets (Vassalou and Xing's iteration).
   `price_history_iteration.sql` has the CTEs of one iteration. #}
{% from "macros/values.sql" import join_with_commas %}
{% set MIN_DAYS = 20 %}
{% set company_keys = join_with_commas(keys) %}

WITH prices AS (
  SELECT
    {% for company, key in zip(companies, keys) %} {{ company }} AS {{ key }}, {% endfor %}
    {{ day }} AS trading_day, CAST({{ equity }} AS DOUBLE) AS equity, CAST({{ debt }} AS DOUBLE) AS debt, CAST({{ rate }} AS DOUBLE) AS rate
  FROM {{ source }}
),
valid_prices AS (
  SELECT *, GREATEST(debt * EXP(-rate * {{ years }}), equity * {{ 1e-30 }}) AS present_debt
  FROM prices
  WHERE trading_day IS NOT NULL AND equity > {{ 1e-50 }} AND equity < {{ 1e50 }} AND debt >= 0 AND debt < equity * {{ 1e9 }} AND ABS(rate) <= 1
),
scaled AS (
  SELECT *, equity / present_debt AS equity_ratio, LN(present_debt) AS log_debt, LN(1 + equity / present_debt) AS log_assets,
    LN(equity + present_debt) - LAG(LN(equity + present_debt)) OVER (PARTITION BY {{ company_keys }} ORDER BY trading_day) AS growth
  FROM valid_prices
),
{% for name, query in iterations %}
  {{ name }} AS ({{ query }} FROM {% if loop.first %} scaled {% else %} {{ loop.previtem[0] }} {% endif %}),
{% endfor %}
{# Every company keeps its row, even if none of its days is valid. #}
every_day AS (
  SELECT {{ company_keys }}, trading_day, equity, debt, rate, risk, relative_error, recency FROM {{ iterations[-1][0] }}
  UNION ALL
  SELECT DISTINCT {{ company_keys }}, CASE WHEN FALSE THEN trading_day END,
    CAST(NULL AS DOUBLE), CAST(NULL AS DOUBLE), CAST(NULL AS DOUBLE), CAST(NULL AS DOUBLE), CAST(NULL AS DOUBLE), 0
  FROM prices
),
companies AS (
  SELECT {{ company_keys }}, MAX(trading_day) AS last_day, COUNT(trading_day) AS days, MAX(risk) AS risk,
    MAX(CASE WHEN recency = 1 THEN equity END) AS equity,
    MAX(CASE WHEN recency = 1 THEN debt END) AS debt,
    MAX(CASE WHEN recency = 1 THEN rate END) AS rate,
    COALESCE(
      MAX(relative_error) < {{ 1e-6 }} AND COUNT(trading_day) >= {{ MIN_DAYS }} AND COUNT(trading_day) = COUNT(DISTINCT trading_day),
      FALSE
    ) AS is_solved
  FROM every_day
  GROUP BY {{ company_keys }}
)
SELECT
  {% for company, key in zip(companies, keys) %} {{ key }} AS {{ company }}, {% endfor %}
  last_day, days, equity, debt, rate,
  {# Rounded, because the last digits depend on the order in which the days are summed. #}
  CASE WHEN is_solved THEN FLOOR(risk / {{ years ** 0.5 }} * {{ 1e10 }} + {{ 0.5 }}) / {{ 1e10 }} END AS volatility
FROM companies
