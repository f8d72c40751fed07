{# Numbers that a double cannot represent exactly. #}
{% from "schema/casts.sql" import cast_to %}

{# From 2^53 up, consecutive integers share a double. #}
{% macro exceeds_double(value) -%}
  ABS(CAST({{ value }} AS DOUBLE)) >= {{ 2.0 ** 53 }}
{%- endmacro %}

{# Spark's FLOOR returns a BIGINT, so it applies only to a value below 2^53. #}
{% macro has_fraction(value) -%}
  {% set number %}CAST({{ value }} AS DOUBLE){% endset %}
  CASE WHEN {{ exceeds_double(value) }} THEN FALSE ELSE {{ number }} <> FLOOR({{ number }}) END
{%- endmacro %}

{# FLOOR converts an integer to a double, so a long one must bypass it. #}
{% macro floor_to_integer(value) -%}
  CASE WHEN {{ exceeds_double(value) }} THEN CAST({{ value }} AS BIGINT) ELSE CAST(FLOOR({{ value }}) AS BIGINT) END
{%- endmacro %}

{# DuckDB does not round a wide decimal correctly to a double, but it does so for text. #}
{% macro decimal_to_double(value) -%}
  CAST(CAST({{ value }} AS TEXT) AS DOUBLE)
{%- endmacro %}

{# `decimal` is NULL where an operand has no decimal copy. #}
{% macro prefer_decimal(decimal, number) -%}
  COALESCE({{ decimal_to_double(decimal) }}, {{ number }})
{%- endmacro %}

{% macro try_number(value) -%}
  TRY_NUMBER({{ value }})
{%- endmacro %}

{# The decimal that `value` denotes, or NULL if the type "decimal" cannot hold it. `number` is `value` as a double.
   The first branch is only faster: it covers ordinary amounts without converting them to text. #}
{% macro decimal_copy(value, number) -%}
  {% set decimal %}{{ cast_to(cast_to(value, "text"), "decimal") }}{% endset %}
  {% set amount %}CAST({{ number }} AS DECIMAL(16, 4)){% endset %}
  CASE WHEN ABS({{ number }}) < {{ 1e19 }} THEN CASE
    WHEN ABS({{ number }}) < {{ 1e11 }} AND FLOOR({{ number }} * 10000 + 0.5) / {{ 1e4 }} = {{ number }}
      THEN {{ cast_to(amount, "decimal") }}
    WHEN {{ decimal_to_double(decimal) }} = {{ number }} THEN {{ decimal }}
  END END
{%- endmacro %}

{# A cast would round a fraction. Portable SQL cannot raise an error, so it casts a message, which the engine quotes. #}
{% macro checked_integer(value, name) -%}
  {% set message = "Column %r is an integer unless `types` in [data] says otherwise, but it holds " % name %}
  CASE
    WHEN {{ has_fraction(value) }} THEN CAST({{ message }} || CAST({{ value }} AS TEXT) AS BIGINT)
    ELSE CAST({{ value }} AS BIGINT)
  END
{%- endmacro %}
