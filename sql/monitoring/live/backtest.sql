{# The back-test of a live portfolio: the loans performing at one date, tracked until the horizon ends. #}
{% from "macros/backtest.sql" import select_default_rates %}
WITH dates AS (
  SELECT as_of, horizon, EXTRACT(YEAR FROM as_of) * 12 + EXTRACT(MONTH FROM as_of) AS month_number
  FROM {{ ref("portfolio_summary") }}
),
finished AS (
  SELECT as_of, month_number FROM dates
  WHERE horizon = {{ settings.horizon }} AND month_number + {{ settings.pd.horizon }} <= (SELECT MAX(month_number) FROM dates)
),
defaulted AS (
  SELECT DISTINCT finished.as_of, later.{{ id }} AS loan
  FROM {{ ref("loan_scores_history") }} AS later
  JOIN dates ON dates.as_of = later.as_of
  JOIN finished ON later.as_of > finished.as_of AND dates.month_number <= finished.month_number + {{ settings.pd.horizon }}
  WHERE later.in_default
),
outcomes AS (
  SELECT loans.as_of, loans.rating, COUNT(*) AS loans, COUNT(defaulted.loan) AS defaults,
    SUM({% if settings.loan.is_seasoned %} COALESCE(loans.seasoned_pd, loans.pd) {% else %} loans.pd {% endif %}) AS pd_sum
  FROM {{ ref("loan_scores_history") }} AS loans
  JOIN finished ON finished.as_of = loans.as_of
  LEFT JOIN defaulted ON defaulted.as_of = loans.as_of AND defaulted.loan = loans.{{ id }}
  WHERE loans.pd IS NOT NULL AND NOT loans.in_default {% if settings.data.closed %} AND loans.closed IS NOT TRUE {% endif %}
  GROUP BY 1, 2
)
{{ select_default_rates() }}
