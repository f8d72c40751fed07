{# Converts each column with its ColumnFormat. An unparseable value raises `error_message`, or without one is NULL. #}
{% import "readers/parsers.sql" as parsers %}
{% from "readers/stored_values.sql" import to_local_time, without_missing_values %}

{% macro convert(conversion, prepared) -%}
  {% set format = conversion.format %}
  {% set column = to_local_time(conversion.column, format.time_zone) %}
  {% set text %}CAST({{ column }} AS TEXT){% endset %}
  {% if format.parser == "identity" %} {{ column }}
  {% elif format.parser == "without_nan" %} CASE WHEN NOT ISNAN({{ column }}) THEN {{ column }} END
  {% elif format.parser == "text" %} {{ text }}
  {% elif format.parser == "category" %}
    CASE WHEN STRLEN({{ column }}) = LENGTH({{ column }}) THEN {{ column }} ELSE NFC_NORMALIZE(REPLACE({{ column }}, CHR(160), ' ')) END
  {% elif format.parser == "code" %}
    {# pandas stores the code 7 as 7.0 when another value is missing. #}
    REGEXP_REPLACE({{ text }}, '\.0+$', '')
  {% else %}
    COALESCE(
      {% if format.applies_user_markers %} CASE WHEN NOT {{ parsers.is_missing(text, missing_pattern) }} THEN {% endif %}
      {% if format.parser == "formatted_number" %} {{ parsers.parse_formatted_number(text, prepared, format) }}
      {% elif format.parser == "exact" %} {{ parsers.parse_exact(text, format.data_type) }}
      {% elif format.parser == "formatted_date" %} {{ parsers.parse_formatted_date(prepared, format.day_first, format.century_pivots) }}
      {% else %} {{ parsers.parse_plain(text, format.parser) }}
      {% endif %}
      {% if format.applies_user_markers %} END {% endif %},
      {% if conversion.error_message %}
        CASE WHEN NOT {{ parsers.is_missing(text, missing_pattern) }} THEN ERROR({{ conversion.error_message }} || {{ text }}) END
      {% else %} NULL
      {% endif %}
    )
  {% endif %}
{%- endmacro %}

SELECT
{% for conversion in conversions %}
  {% set value = convert(conversion, ("creditsql_prepared_" ~ loop.index) | name) %}
  {{ without_missing_values(value, conversion.missing_values, conversion.comparison_type) }}
  AS {{ conversion.name | quoted }}{% if not loop.last %},{% endif %}
{% else %} 1 AS no_columns
{% endfor %}
FROM (
  SELECT *
  {% for conversion in conversions %}
    {% set text %}CAST({{ to_local_time(conversion.column, conversion.format.time_zone) }} AS TEXT){% endset %}
    {% set prepared = ("creditsql_prepared_" ~ loop.index) | name %}
    {% if conversion.format.parser == "formatted_number" %} , {{ parsers.extract_digits(text) }} AS {{ prepared }}
    {% elif conversion.format.parser == "formatted_date" %} , {{ parsers.normalize_date(text, time_zone) }} AS {{ prepared }}
    {% endif %}
  {% endfor %}
  FROM {{ source }}
) AS stored
