{# The hash of one value, from which a loan's split and sample are derived. Changing a result changes the holdout of
   every existing project. The formulas use only integer arithmetic below 2^63, so every engine gives the same hash. #}
{% from "schema/exact.sql" import floor_to_integer %}
{% set PRIME = 2147483647 %}

{# A loan or borrower id. An id of digits has the same hash whether it is stored as a number or as text. #}
{% macro hash_id(column, data_type) -%}
  {% if is_numeric(data_type) %}
    CASE
      WHEN ABS(CAST({{ column }} AS DOUBLE)) < {{ 2.0 ** 63 }} THEN ABS({{ floor_to_integer(column) }}) % {{ PRIME }}
      ELSE TEXT_HASH(CAST({{ column }} AS TEXT))
    END
  {% else %}
    {% set text %}TRIM(CAST({{ column }} AS TEXT)){% endset %}
    CASE WHEN IS_DIGITS({{ text }}) THEN CAST({{ text }} AS BIGINT) % {{ PRIME }} ELSE TEXT_HASH({{ text }}) END
  {% endif %}
{%- endmacro %}

{# Any other value. The hash ignores a number's least significant bits, and all of a text but its length, because those
   differ between copies of one file. NULL gives 0. #}
{% macro hash_value(column, data_type) -%}
  {% if is_numeric(data_type) %}
    CASE
      WHEN ABS({{ column }}) < {{ 1e14 }}
      THEN CAST(FLOOR(ABS({{ column }}) * 10000 + {{ 0.3183 }}) AS BIGINT) % {{ PRIME }} + 1
      ELSE 0
    END
  {% elif data_type == "boolean" %}
    CASE WHEN {{ column }} THEN CAST(10001 AS BIGINT) WHEN NOT {{ column }} THEN 1 ELSE 0 END
  {% elif data_type == "text" %}
    COALESCE(CAST(LENGTH(TRIM({{ column }})) AS BIGINT), 0)
  {% elif data_type == "date" %}
    COALESCE(CAST(
      EXTRACT(YEAR FROM {{ column }}) * 400 + EXTRACT(MONTH FROM {{ column }}) * 31 + EXTRACT(DAY FROM {{ column }})
    AS BIGINT), 0)
  {% endif %}
{%- endmacro %}

{# The hash of the first id that is not NULL. `id_columns` holds pairs of a column and its data type. #}
{% macro hash_first_id(id_columns) -%}
  COALESCE({% for column, data_type in id_columns %}{{ hash_id(column, data_type) }}, {% endfor %} 0)
{%- endmacro %}

{# The hash of a row without an id. `columns` holds triples of a column, its data type and its multiplier. #}
{% macro hash_row(columns) -%}
  (0 {% for column, data_type, multiplier in columns %} + ({{ hash_value(column, data_type) }}) * {{ multiplier }} {% endfor %})
  % {{ PRIME }}
{%- endmacro %}
