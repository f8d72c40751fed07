{# The size and mean of an LGD or EAD target, over the defaulted training loans for which it is finite. #}
{% from "datasets/training_rows.sql" import define_target_ctes %}
WITH {{ define_target_ctes(query, target) }}
SELECT
  COUNT(*) AS default_count,
  COUNT(CASE WHEN is_finite THEN 1 END) AS loan_count,
  SUM(CASE WHEN is_finite THEN loan_weight END) AS total_loan_weight,
  SUM(CASE WHEN is_finite THEN target_weight END) AS total_target_weight,
  SUM(CASE WHEN is_finite THEN target_weight * target_value END) AS target_sum,
  MAX(CASE WHEN is_finite THEN target_value END) - MIN(CASE WHEN is_finite THEN target_value END) AS target_range
FROM (SELECT *, ABS(target_value) < {{ INFINITY }} AS is_finite FROM targets WHERE NOT held_out) AS training
