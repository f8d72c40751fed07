{# Loans whose outcome is known: the user's columns, for scoring, and beside them each loan's outcome and role columns. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
WITH {{ define_training_ctes(query) }}
SELECT
  {% for name, column in inputs.items() %} {{ column }} AS {{ name | quoted }}, {% endfor %}
  {% for name, column in role_columns.items() %} {{ column }} AS {{ name | name }}, {% endfor %}
  {% if query.default %} defaulted {% else %} CAST(NULL AS INT) {% endif %} AS creditsql_outcome,
  loan_weight AS creditsql_weight,
  held_out AS creditsql_held_out,
  split_hash AS creditsql_split_hash,
  sample_hash AS creditsql_sample_hash
FROM training_loans
WHERE defaulted IS NOT NULL
  {% if originated_after %} AND {{ role_columns.creditsql_date }} > {{ originated_after }} {% endif %}
