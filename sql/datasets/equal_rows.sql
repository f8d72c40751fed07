{# The average number of rows that share a row's hash. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
WITH {{ define_training_ctes(query) }},
hash_counts AS (SELECT CAST(COUNT(*) AS DOUBLE) AS row_count FROM outcomes GROUP BY row_hash)
SELECT SUM(row_count * row_count) / SUM(row_count) FROM hash_counts
