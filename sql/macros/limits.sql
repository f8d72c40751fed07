{# Range checks on user-supplied values. A missing value is not a violation. #}
{% from "macros/values.sql" import join_with_commas %}

{% macro is_within(column, limit) -%}
  {% if limit.choices %} {{ column }} IN ({{ join_with_commas(limit.choices) }})
  {% else %} {{ column }} BETWEEN {{ limit.low | threshold }} AND {{ limit.high | threshold }}
  {% endif %}
{%- endmacro %}

{# The index of the first check that fails. #}
{% macro violation_index(checks) -%}
  CAST({% if checks %} CASE
    {% for check in checks %} WHEN NOT ({{ is_within(check.column | name, check.limit) }}) THEN {{ loop.index0 }} {% endfor %}
  END {% else %} NULL {% endif %} AS INT)
{%- endmacro %}

{# The value that fails it. #}
{% macro violation_value(checks) -%}
  CAST({% if checks %} CASE
    {% for check in checks %} WHEN NOT ({{ is_within(check.column | name, check.limit) }}) THEN CAST({{ check.column | name }} AS TEXT) {% endfor %}
  END {% else %} NULL {% endif %} AS TEXT)
{%- endmacro %}
