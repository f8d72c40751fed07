{# The loans to score. Each has its as-of date and, where it is known, its outcome. #}
{% from "datasets/outcome.sql" import parse_observed_outcome %}
{% from "macros/input_ctes.sql" import input_ctes %}
{% from "macros/values.sql" import flag %}
WITH {{ input_ctes(scope, source) }}
SELECT
  {% for column, name in passthrough_columns %} {{ column }} AS {{ name }}, {% endfor %}
  {% if snapshot %} CAST({{ snapshot }} AS DATE)
  {% elif as_of %} {{ as_of }}
  {% else %} CURRENT_DATE
  {% endif %} AS creditsql_as_of,
  {% if default %}
    CAST(NULLIF({{ parse_observed_outcome(default, observed) }}, -1) AS INT)
  {% else %} CAST(NULL AS INT)
  {% endif %} AS creditsql_outcome
FROM loan_features
{% if where %} WHERE {{ flag(where) }} {% endif %}
