{# Loan counts by score. With more than `max_cells` distinct values, adjacent values share a cell. #}
{% from "datasets/training_rows.sql" import define_target_ctes %}
WITH {{ define_target_ctes(query, target) }},
by_value AS (
  SELECT
    CASE WHEN ABS({{ score }}) < {{ INFINITY }} THEN {{ score }} END AS score,
    SUM(target_weight) AS loans,
    SUM(target_weight * target_value) AS defaults
  FROM fitted_loans
  GROUP BY 1
),
numbered AS (
  SELECT *,
    FLOOR(CAST(ROW_NUMBER() OVER (ORDER BY score NULLS LAST) - 1 AS DOUBLE) * {{ max_cells }} / COUNT(*) OVER ()) AS cell,
    CASE WHEN score IS NULL THEN -1 {% for start in fixed_starts %} WHEN score < {{ start | threshold }} THEN {{ loop.index }} {% endfor %} ELSE 0 END AS fixed_interval,
    SUM(defaults) OVER (ORDER BY score NULLS LAST) - defaults / 2 AS defaults_below
  FROM by_value
)
SELECT
  MIN(score) AS low,
  MAX(score) AS high,
  SUM(loans) AS loans,
  SUM(defaults) AS defaults,
  SUM(loans * score) AS score_sum,
  SUM((loans - defaults) * defaults_below) AS concordant_pairs, {# good loans that score above bad ones; ties count half #}
  COUNT(*) AS distinct_scores
FROM numbered
GROUP BY cell, fixed_interval
ORDER BY 1 NULLS LAST
