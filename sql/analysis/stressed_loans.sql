{# The loans with some columns changed. Every change reads the loan as it was. #}
{% from "macros/input_ctes.sql" import input_ctes %}
WITH {{ input_ctes(scope, source) }}
SELECT {% for value, name in columns %} {{ value }} AS {{ name }}{% if not loop.last %},{% endif %} {% endfor %}
FROM loan_features
