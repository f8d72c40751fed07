{# The transformations that `creditsql/features/scope.py` applies to the user's columns. #}
{% from "macros/values.sql" import is_one_of %}
{% from "readers/parsers.sql" import FALSE_WORDS, TRUE_WORDS %}

{% macro key(text) -%}
  CATEGORY_KEY({{ text }})
{%- endmacro %}

{% macro plain_key(text) -%}
  PLAIN_CATEGORY_KEY({{ text }})
{%- endmacro %}

{# No marker is longer than four characters, so the test of the length skips most keys. #}
{% macro without_markers(text, markers) -%}
  CASE WHEN LENGTH(TRIM({{ text }})) > 4 OR NOT {{ is_one_of(plain_key(text), markers) }}
  THEN {{ text }} END
{%- endmacro %}

{# The macros for a value whose type only the engine knows. DuckDB and Spark evaluate IS_TEXT when they plan the query. #}
{% macro untyped_key(value) -%}
  CASE WHEN IS_TEXT({{ value }}) THEN CATEGORY_KEY(CAST({{ value }} AS TEXT)) END
{%- endmacro %}

{% macro untyped_without_markers(value, markers) -%}
  {% set text %}CAST({{ value }} AS TEXT){% endset %}
  CASE WHEN IS_TEXT({{ value }}) AND {{ is_one_of(plain_key(text), markers) }}
  THEN NULL ELSE {{ value }} END
{%- endmacro %}

{# Text is parsed as the reader parses it. The last AS_FLAG raises the engine's error for any other word. #}
{% macro parse_flag(value, markers) -%}
  {% set word %}LOWER(TRIM(CAST({{ value }} AS TEXT))){% endset %}
  CASE
    WHEN NOT IS_TEXT({{ value }}) THEN AS_FLAG({{ value }})
    WHEN {{ is_one_of(word, markers) }} THEN NULL
    WHEN {{ is_one_of(word, TRUE_WORDS) }} THEN TRUE
    WHEN {{ is_one_of(word, FALSE_WORDS) }} THEN FALSE
    ELSE AS_FLAG({{ value }})
  END
{%- endmacro %}

{% macro key_without_markers(key, markers) -%}
  CASE WHEN NOT {{ is_one_of(key, markers) }} THEN {{ key }} END
{%- endmacro %}

{# In calendar months, because engines disagree about the number of complete months between two dates. #}
{% macro age_in_months(start_date, end_date) -%}
  CAST(
    (EXTRACT(YEAR FROM {{ end_date }}) - EXTRACT(YEAR FROM {{ start_date }})) * 12
    + EXTRACT(MONTH FROM {{ end_date }}) - EXTRACT(MONTH FROM {{ start_date }})
  AS DOUBLE)
{%- endmacro %}
