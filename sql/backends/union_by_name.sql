{# The rows of several relations, with columns matched by name. See creditsql/backends/union.py. #}
{% from "macros/values.sql" import join_with_commas %}
{% from "schema/casts.sql" import cast_to %}

{% macro convert_column(column) -%}
  {% if column.common_type %} {{ cast_to(column.value, column.common_type) }}
  {% elif column.value is none and column.null_type %} CAST(NULL AS {{ column.null_type | safe }})
  {% else %} {{ column.value }}
  {% endif %}
{%- endmacro %}

{% for branch, columns in selects %}
  SELECT
  {% for column in columns %}
    {{ convert_column(column) }} AS {{ column.name | quoted }}{% if not loop.last %},{% endif %}
  {% endfor %}
  FROM {{ branch.relation }}
  {% if branch.dates %} WHERE as_of IN ({{ join_with_commas(branch.dates) }}) {% endif %}
  {% if not loop.last %} UNION ALL {% endif %}
{% endfor %}
