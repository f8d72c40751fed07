{# Converts the columns of a server's table to their data types. Text is parsed only in its standard notation. #}
{% from "macros/values.sql" import join_with_commas, without_nan %}
{% from "readers/parsers.sql" import parse_boolean %}
{% from "readers/stored_values.sql" import to_local_time, without_missing_values %}
{% from "schema/casts.sql" import cast_to, get_sql_type %}
{% from "schema/exact.sql" import decimal_copy, exceeds_double, has_fraction %}

{# Portable SQL cannot raise an error, so an unparseable value casts the message, and the engine's error quotes it. #}
{% macro parse_text(column, name, data_type) -%}
  {% set text %}TRIM(CAST({{ column }} AS TEXT)){% endset %}
  {% set properties = DATA_TYPES[data_type] %}
  CAST(CASE
    WHEN LOWER({{ text }}) IN ({{ join_with_commas(missing_markers) }}) THEN NULL
    {% if data_type == "boolean" %}
      WHEN {{ parse_boolean(text) }} IS NOT NULL THEN CAST({{ parse_boolean(text) }} AS TEXT)
    {% else %}
      WHEN REGEXP_MATCHES({{ text }}, {{ properties.literal_pattern }})
      THEN {% if properties.literal_length %} LEFT({{ text }}, {{ properties.literal_length }}) {% else %} {{ text }} {% endif %}
    {% endif %}
    ELSE {{ "Column %r holds a value that is not a plain %s: " % (name, data_type) }} || {{ text }}
  END AS {{ get_sql_type(data_type) }})
{%- endmacro %}

{# A double that is too long to be exact has already lost its digits. #}
{% macro convert_exact(column, conversion) -%}
  {% set data_type = conversion.format.data_type %}
  {% set number = cast_to(column, "number") if conversion.stored_type == "number" else parse_text(column, conversion.name, "number") %}
  {% set decimal = decimal_copy(column, number) %}
  {% set message = "Column %r holds a value that is not %s (correct it, or change its type with `types` in [data]): " %}
  CASE
    WHEN {{ without_nan(number) }} IS NULL THEN NULL
    WHEN {{ decimal }} IS NOT NULL
      {% if data_type == "integer" %} AND NOT {{ has_fraction(number) }} {% endif %}
      {% if conversion.is_floating_point %} AND NOT {{ exceeds_double(number) }} {% endif %}
    THEN {{ cast_to(decimal, data_type) }}
    ELSE CAST(
      {{ message % (conversion.name, DATA_TYPES[data_type].description) }} || CAST({{ column }} AS TEXT)
    AS {{ get_sql_type(data_type) }})
  END
{%- endmacro %}

{% macro convert(conversion) -%}
  {% set column = to_local_time(conversion.column, conversion.format.time_zone) %}
  {% set stored_type, data_type = conversion.stored_type, conversion.format.data_type %}
  {% if stored_type == "number" and data_type == "text" %} WITHOUT_ZERO_FRACTION({{ cast_to(column, "text") }})
  {% elif data_type == "text" %} {{ cast_to(column, "text") }}
  {% elif conversion.format.parser == "exact" %} {{ convert_exact(column, conversion) }}
  {% elif stored_type == data_type or data_type == "integer" %} {{ column }}
  {% elif stored_type == "boolean" and data_type == "number" %} CAST({{ column }} AS INT)
  {% else %} {{ parse_text(column, conversion.name, data_type) }}
  {% endif %}
{%- endmacro %}

SELECT
{% for conversion in conversions %}
  {{ without_missing_values(convert(conversion), conversion.missing_values, conversion.comparison_type) }}
  AS {{ conversion.name | quoted }}{% if not loop.last %},{% endif %}
{% else %} 1 AS no_columns
{% endfor %}
FROM {{ source }}
{% if sample_share %} WHERE RANDOM() < {{ sample_share }} {% endif %}
