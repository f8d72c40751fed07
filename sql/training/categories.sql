{# The weight and row count of each distinct text of a categorical feature among the training loans. #}
{% from "datasets/training_rows.sql" import define_target_ctes %}
WITH {{ define_target_ctes(query, target) }}
SELECT CAST({{ feature }} AS TEXT) AS category, SUM(target_weight) AS loans, COUNT(*) AS row_count
FROM fitted_loans
WHERE NOT held_out AND {{ feature }} IS NOT NULL
GROUP BY {{ feature }}
LIMIT {{ limit }}
