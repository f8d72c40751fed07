{# The first CTEs of every query: typed inputs, then derived columns. The last of them is `loan_features`. #}
{% macro input_ctes(scope, source) -%}
  {% for cte in scope.ctes %}
    {{ cte.name }} AS (
      SELECT {% if cte.previous %} *, {% endif %}
      {% for column in cte.columns %} {{ column.value }} AS {{ column.name }}{% if not loop.last %},{% endif %}
      {% else %} 1 AS no_inputs
      {% endfor %}
      FROM {{ cte.previous or source }}
    ){% if not loop.last %},{% endif %}
  {% endfor %}
{%- endmacro %}
