{# Evaluates one of the user's expressions for every loan, to find out whether it raises an error. #}
{% from "macros/input_ctes.sql" import input_ctes %}
{% from "macros/values.sql" import flag, number %}
WITH {{ input_ctes(scope, source) }}
SELECT MAX({% if result_type == "boolean" %} {{ flag(term) }} {% elif result_type == "number" %} {{ number(term) }} {% else %} {{ term.sql }} {% endif %})
FROM loan_features
