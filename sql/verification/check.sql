{# Scores the verification cases with the deployed query, and returns one row for each result that is not the model's.
   `query_check.py` replaces the tables creditsql_probe_rows and creditsql_deployed_query with their SQL. #}
{% from "schema/casts.sql" import get_sql_type %}

{% macro get_expected(output) %}{{ ("expected_" ~ output.name) | name }}{% endmacro %}

{% macro is_mismatch(output) -%}
  {% set actual, expected = output.name | name, get_expected(output) %}
  {% set expected_number %}CAST(NULLIF(CAST({{ expected }} AS TEXT), {{ any_value }}) AS DOUBLE){% endset %}
  CASE
    WHEN CAST({{ expected }} AS TEXT) = {{ any_value }} OR ({{ actual }} IS NULL AND {{ expected }} IS NULL) THEN FALSE
    {% if output.tolerance is none %}
      WHEN CAST({{ actual }} AS TEXT) = CAST({{ expected }} AS TEXT) THEN FALSE
    {% else %}
      WHEN ABS({{ actual }} - {{ expected_number }})
        <= {{ output.tolerance }} * (ABS({{ expected_number }}) + {{ output.floor }}) THEN FALSE
    {% endif %}
    ELSE TRUE
  END
{%- endmacro %}

WITH creditsql_probes AS (
  SELECT /* The inputs and the expected results of each verification case. */ * FROM creditsql_probe_rows
),
creditsql_probe_loans AS (
  SELECT
    probe AS creditsql_probe
    {% if id_column %} , {% if is_id_text %} CAST(probe AS TEXT) {% else %} probe {% endif %} AS {{ id_column }} {% endif %}
    {% for column in columns %}
      , CAST({{ column.source }} AS {{ get_sql_type(column.data_type or "text") }}) AS {{ column.name }}
    {% endfor %}
  FROM creditsql_probes
),
creditsql_paired AS (
  SELECT
    probes.probe,
    probes.about,
    COUNT(scores.{{ join_key }}) OVER (PARTITION BY probes.probe) AS scored_row_count
    {% for output in outputs %}
      , scores.{{ output.name | quoted }} AS {{ output.name | name }}, probes.{{ get_expected(output) }}
    {% endfor %}
  FROM creditsql_probes AS probes
  LEFT JOIN creditsql_deployed_query AS scores ON CAST(scores.{{ join_key }} AS BIGINT) = probes.probe
),
creditsql_results AS (
  SELECT 'rows' AS result
  {% for output in outputs %} UNION ALL SELECT {{ output.name }} {% endfor %}
)
SELECT
  probe,
  about,
  result,
  CASE result
    {% for output in outputs %} WHEN {{ output.name }} THEN CAST({{ get_expected(output) }} AS TEXT) {% endfor %}
    ELSE '1'
  END AS expected,
  CASE result
    {% for output in outputs %} WHEN {{ output.name }} THEN CAST({{ output.name | name }} AS TEXT) {% endfor %}
    ELSE CAST(scored_row_count AS TEXT)
  END AS actual
FROM creditsql_paired
CROSS JOIN creditsql_results
WHERE CASE result
  {% for output in outputs %} WHEN {{ output.name }} THEN scored_row_count = 1 AND {{ is_mismatch(output) }} {% endfor %}
  ELSE scored_row_count <> 1
END
{% for mismatch in text_mismatches %}
  UNION ALL SELECT
    {{ mismatch.probe }}, {{ mismatch.about }}, {{ mismatch.result }}, {{ mismatch.expected }}, {{ mismatch.actual }}
{% endfor %}
ORDER BY 1, 3
