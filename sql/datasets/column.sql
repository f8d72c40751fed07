{# One derived column, so that the engine can report its type. #}
{% from "macros/input_ctes.sql" import input_ctes %}
WITH {{ input_ctes(scope, source) }}
SELECT {{ column }} FROM loan_features
