{# One CTE of `creditsql/sqlgen/cte_builder.py`. #}
{% macro chained_cte(cte, source) -%}
  {{ cte.name }} AS (
    SELECT {% if cte.comment %}/* {{ cte.comment | safe }} */{% endif %} *
    {% for column in cte.columns %} , {{ column.value }} AS {{ column.name }} {% endfor %}
    FROM {{ source }})
{%- endmacro %}
