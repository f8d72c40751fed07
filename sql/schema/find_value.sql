{# One row if any value of `column` meets the named `condition`, and otherwise none. #}
{% from "macros/values.sql" import join_with_commas %}
{% from "schema/exact.sql" import has_fraction %}
SELECT 1 AS found
FROM {{ source }}
WHERE
  {% if condition == "is_present" %} LOWER(TRIM(CAST({{ column }} AS TEXT))) NOT IN ({{ join_with_commas(markers) }})
  {% elif condition == "is_padded" %} LENGTH(TRIM({{ column }})) < LENGTH({{ column }})
  {% elif condition == "has_fraction" %} {{ has_fraction(column) }}
  {% endif %}
LIMIT 1
