{# Conversions of typed values, valid on every engine. #}

{# An instant as a local timestamp in `time_zone`. Arrow's zones may be offsets, such as +05:30. #}
{% macro to_local_time(instant, time_zone) -%}
  {% if time_zone is none %} {{ instant }}
  {% elif time_zone[0] in "+-" %} (CAST({{ instant }} AS TIMESTAMP) + CAST({{ time_zone.lstrip("+") }} AS INTERVAL))
  {% else %} CAST(CAST({{ instant }} AS TIMESTAMPTZ) AT TIME ZONE {{ time_zone }} AS TIMESTAMP)
  {% endif %}
{%- endmacro %}

{# NULL if `value` is among `missing_values` when both are cast to `sql_type`. #}
{% macro without_missing_values(value, missing_values, sql_type) -%}
  {% if missing_values %}
    CASE WHEN CAST({{ value }} AS {{ sql_type | safe }}) NOT IN (
      {% for missing in missing_values %}CAST({{ missing }} AS {{ sql_type | safe }}){% if not loop.last %}, {% endif %}{% endfor %}
    ) THEN {{ value }} END
  {% else %} {{ value }}
  {% endif %}
{%- endmacro %}
