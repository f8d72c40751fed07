{# Training loans by the month on book in which they defaulted or were last observed, and whether they defaulted. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
{% from "datasets/outcome.sql" import parse_outcome %}
{% from "macros/values.sql" import number %}
WITH {{ define_training_ctes(query) }},
lifetimes AS (
  SELECT {{ number(months) }} AS months_observed, COALESCE({{ parse_outcome(event) }}, 0) AS event, loan_weight
  FROM training_loans
  WHERE NOT held_out AND loan_weight > 0
)
SELECT
  {# A default counts in the month in which it occurs. A censored loan counts only its completed months. #}
  CAST(CASE
    WHEN months_observed < 0 THEN -1
    WHEN months_observed > {{ max_months }} THEN {{ max_months + 1 }}
    WHEN event = 1 THEN CEIL(months_observed)
    ELSE FLOOR(months_observed)
  END AS INT) AS month_on_book,
  event,
  SUM(loan_weight) AS loans,
  MIN(months_observed) AS example
FROM lifetimes
GROUP BY 1, 2
