{# The scoring query. `creditsql/compiler/scoring_query.py` lists its CTEs in order. #}
{% from "macros/input_ctes.sql" import input_ctes %}
WITH {{ input_ctes(scope, source) }}
{% for definition in chain.definitions %} , {{ definition }} {% endfor %}
SELECT
{% for column in selected %} {{ column.value }} AS {{ column.name }}{% if not loop.last %},{% endif %} {% endfor %}
FROM {{ chain.result }}
