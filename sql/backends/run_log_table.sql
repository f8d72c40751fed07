{# A table of the run log as constants, cast to `types`. VALUES needs a row, so an empty table filters out one of NULLs. #}
{% from "macros/values.sql" import constant_table %}
SELECT
{% for name, sql_type in types.items() %}
  CAST({{ name | name }} AS {{ sql_type | safe }}) AS {{ name | quoted }}{% if not loop.last %},{% endif %}
{% endfor %}
FROM {{ constant_table(types, rows or [null_row]) }}
{% if not rows %} WHERE FALSE {% endif %}
