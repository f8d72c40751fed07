{# One row for each date and input. Two digests are comparable only if their `method` is equal: it names the id columns,
   and includes the hash of a constant, which changes with the engine's hash function. #}
SELECT
  as_of,
  loans,
  input,
  {{ method_prefix }} || CAST(VALUE_HASH(LOAN_HASH({{ 0.1 }}), CAST('a text of more than twelve bytes' AS TEXT)) AS TEXT) AS method,
  COALESCE(CAST(CASE input {% for key in input_keys %} WHEN {{ key }} THEN hash_{{ loop.index }} {% endfor %} END AS TEXT), '') AS digest
FROM {{ hash_sums }} AS sums
CROSS JOIN ({% for key in input_keys %} SELECT {{ key }} AS input {% if not loop.last %} UNION ALL {% endif %} {% endfor %}) AS inputs
