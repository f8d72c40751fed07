{# One applicant, whose values arrive as a JSON list of text in the statement's only parameter. #}
{% from "schema/casts.sql" import cast_to %}
SELECT
{% for name, data_type, is_exact_integer in columns %}
  {% set value %}LIST_EXTRACT(answers, {{ loop.index }}){% endset %}
  {% if is_exact_integer %} CAST({{ value }} AS BIGINT) {% else %} {{ cast_to(value, data_type) }} {% endif %} AS {{ name | quoted }},
{% endfor %}
FROM (SELECT FROM_JSON(CAST($1 AS TEXT), '["VARCHAR"]') AS answers)
