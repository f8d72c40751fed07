{# A table with NULL for each of the user's missing-value `markers`. Where the model records no type for a column, its
   values are compared as text, unless it is stored as text, in which a marker is a value. #}
{% from "macros/values.sql" import join_with_commas %}
{% from "readers/stored_values.sql" import without_missing_values %}
SELECT
{% for column, data_type, is_exempt, missing_values in columns %}
  {% set text %}LOWER(TRIM(CAST({{ column }} AS TEXT))){% endset %}
  {% if is_exempt %} {{ column }}
  {% elif data_type %}
    CASE WHEN IS_TEXT({{ column }}) AND {{ text }} IN ({{ join_with_commas(markers) }}) THEN NULL
    ELSE {{ without_missing_values(column, missing_values, "DATE" if data_type == "date" else "DOUBLE") }} END
  {% else %}
    CASE WHEN IS_TEXT({{ column }}) OR WITHOUT_ZERO_FRACTION({{ text }}) NOT IN ({{ join_with_commas(markers) }}) THEN {{ column }} END
  {% endif %} AS {{ column }}{% if not loop.last %},{% endif %}
{% endfor %}
FROM {{ source }}
