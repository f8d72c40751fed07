{# The first id that is NULL or repeated (within one `snapshot` date, if there is one), and its row count. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
WITH {{ define_training_ctes(query) }}
SELECT {{ id }}, COUNT(*) AS row_count
FROM outcomes
GROUP BY {{ id }} {% if snapshot %}, {{ snapshot }} {% endif %}
HAVING COUNT(*) > 1 OR {{ id }} IS NULL
ORDER BY 1
LIMIT 1
