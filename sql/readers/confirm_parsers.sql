{# For each column, whether its plain parser accepts every value. Much faster than profile_formats.sql. #}
{% import "readers/parsers.sql" as parsers %}
{% set PATTERNS = {"integer": parsers.INTEGER, "plain": parsers.PLAIN_NUMBER, "iso": parsers.ISO_DATE} %}
SELECT
{% for column, parser in columns %}
  {% set text %}CAST({{ column }} AS TEXT){% endset %}
  BOOL_AND(CASE
    WHEN REGEXP_FULL_MATCH({{ text }}, {{ PATTERNS[parser] }})
      THEN {% if parser == "iso" %} TRY_CAST({{ text }} AS DATE) IS NOT NULL {% else %} TRUE {% endif %}
    ELSE {{ parsers.is_missing(text, missing_pattern) }}
  END){% if not loop.last %},{% endif %}
{% endfor %}
FROM {{ source }}
