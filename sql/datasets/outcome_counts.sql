{# The training loans grouped by outcome, vintage and status. `date` is the origination date, and `status` the text
   column from which the outcome is computed; either may be none. A vintage is a number of months since year 0. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
WITH {{ define_training_ctes(query) }}
SELECT
  defaulted,
  {% if date %} CAST(EXTRACT(YEAR FROM {{ date }}) * 12 + EXTRACT(MONTH FROM {{ date }}) - 1 AS INT)
  {% else %} CAST(NULL AS INT)
  {% endif %} AS vintage,
  {% if status %} CAST({{ status }} AS TEXT) {% else %} CAST(NULL AS TEXT) {% endif %} AS status,
  COUNT(*) AS loan_count,
  COUNT(CASE WHEN loan_weight >= 0 AND loan_weight < {{ INFINITY }} THEN NULL ELSE 1 END) AS invalid_weight_count,
  {% if query.default %} MIN(CASE WHEN defaulted = -1 THEN CAST({{ query.default.sql }} AS TEXT) END)
  {% else %} CAST(NULL AS TEXT)
  {% endif %} AS invalid_outcome_example,
  SUM(loan_weight) AS total_weight
FROM outcomes
GROUP BY 1, 2, 3
