{# For each column, whether it has no fraction and several values that a double would round. One may be a special code. #}
{% from "schema/exact.sql" import exceeds_double, has_fraction %}
SELECT
{% for column in columns %}
  {% set long_value %}CASE WHEN {{ exceeds_double(column) }} AND ABS(CAST({{ column }} AS DOUBLE)) < {{ 2.0 ** 63 }} THEN {{ column }} END{% endset %}
  MIN({{ long_value }}) < MAX({{ long_value }}) AND COUNT(CASE WHEN {{ has_fraction(column) }} THEN 1 END) = 0
  AS is_long_{{ loop.index }}{% if not loop.last %},{% endif %}
{% endfor %}
FROM {{ source }}
