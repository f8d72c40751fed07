{# The source is read again, and compared with the totals of what was stored. #}
{% from "macros/input_ctes.sql" import input_ctes %}
{% from "macros/values.sql" import number %}
WITH {{ input_ctes(scope, ref("staged_loans")) }},
both_sides AS (
  SELECT {{ staged_date }} AS as_of, COUNT(*) AS source_loans, 0 AS scored_loans
    {% for name, expression in reconciled_amounts.items() %}
      , SUM({{ number(expression) }}) AS {{ ("source_" ~ name) | name }}, 0 AS {{ ("scored_" ~ name) | name }}
    {% endfor %}
  FROM loan_features
  GROUP BY 1
  UNION ALL
  SELECT as_of, 0, loans {% for name in reconciled_amounts %}, 0, {{ name | name }} {% endfor %}
  FROM {{ ref("score_totals") }}
),
compared AS (
  SELECT as_of, SUM(source_loans) AS source_loans, SUM(scored_loans) AS scored_loans
    {% for name in reconciled_amounts %}{% for side in ("source_", "scored_") %}
      , SUM({{ (side ~ name) | name }}) AS {{ (side ~ name) | name }}
    {% endfor %}{% endfor %}
  FROM both_sides
  GROUP BY as_of
)
SELECT * FROM compared
WHERE source_loans <> scored_loans
{% for name in reconciled_amounts %}
  {% set source, scored = ("source_" ~ name) | name, ("scored_" ~ name) | name %}
  OR ABS({{ source }} - {{ scored }}) > {{ 0.005 }} + {{ 1e-10 }} * ABS({{ source }})
{% endfor %}
