{# The latest past date in each of the columns `dates`. The data were extracted no earlier than any of them. #}
{% from "datasets/training_rows.sql" import define_training_ctes %}
WITH {{ define_training_ctes(query) }}
SELECT
  {% for date in dates %}
    MAX(CASE WHEN {{ date }} <= CURRENT_DATE THEN {{ date }} END){% if not loop.last %},{% endif %}
  {% endfor %}
FROM loan_features
