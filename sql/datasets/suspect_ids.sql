{# A fast check of numeric ids: no row means that all are present and distinct. Each id is one bit of a 32-bit word, and
   a repeated bit makes the sum differ from the bitwise OR. For serial ids the hash table is 1/32 of the usual size. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
{% from "schema/exact.sql" import floor_to_integer %}
WITH {{ define_training_ctes(query) }},
integer_ids AS (
  SELECT CASE WHEN ABS(CAST({{ id }} AS DOUBLE)) < {{ 2.0 ** 63 }} THEN ABS({{ floor_to_integer(id) }}) END AS id FROM outcomes
),
bits AS (SELECT id >> 5 AS word, CAST(1 AS BIGINT) << CAST(id & 31 AS INT) AS bit_mask FROM integer_ids)
SELECT word FROM bits GROUP BY word HAVING word IS NULL OR SUM(bit_mask) <> BIT_OR(bit_mask) LIMIT 1
