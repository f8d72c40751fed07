{# Loan counts by log-odds cell and by each feature's bin. Each row fills the columns of one grouping set. #}
{% from "macros/values.sql" import log_odds %}
WITH scored_loans AS (
  SELECT *,
    CAST(FLOOR({{ log_odds("pd" | name, 1e-15) }} * {{ resolution }}) AS INT) AS cell,
    CAST(FLOOR(score) AS INT) AS integer_score
  FROM {{ scores }}
  WHERE pd IS NOT NULL AND creditsql_weight > 0
)
SELECT
  creditsql_held_out AS held_out, cell, integer_score, {% for name in bin_columns %} {{ name }}, {% endfor %}
  SUM(creditsql_weight) AS loans,
  COALESCE(SUM(creditsql_weight * creditsql_outcome), 0) AS defaults,
  SUM(creditsql_weight * pd) AS expected
FROM scored_loans
GROUP BY GROUPING SETS ((creditsql_held_out, cell, integer_score) {% for name in bin_columns %}, (creditsql_held_out, {{ name }}){% endfor %})
