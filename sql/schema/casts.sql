{# Casts to the data types of creditsql/schema/data_type.py. An unknown data type is an error. #}

{% macro get_sql_type(data_type) -%}
  {{ DATA_TYPES[data_type].sql_type | safe }}
{%- endmacro %}

{# `value` may have any SQL type. PostgreSQL's own cast to BOOLEAN accepts no number but an INT. #}
{% macro cast_to(value, data_type) -%}
  {% if data_type == "boolean" %} AS_FLAG({{ value }})
  {% else %} CAST({{ value }} AS {{ get_sql_type(data_type) }})
  {% endif %}
{%- endmacro %}
