{# A loan's outcome, from the user's expression for it. #}
{% from "macros/values.sql" import flag %}

{# 1 for a default, 0 for none, NULL if unknown, and -1 for any other value. With no `expression`, 0. #}
{% macro parse_outcome(expression) -%}
  {% if expression is none %} 0
  {% elif expression.data_type == "boolean" %} CAST({{ expression.sql }} AS INT)
  {% elif is_numeric(expression.data_type) %}
    CASE
      WHEN {{ expression.sql }} = 0 THEN 0
      WHEN {{ expression.sql }} = 1 THEN 1
      WHEN {{ expression.sql }} <> {{ NAN }} THEN -1
    END
  {% else %}
    {% set text %}LOWER(TRIM(CAST({{ expression.sql }} AS TEXT))){% endset %}
    CASE
      WHEN {{ text }} IN ('0', '0.0', 'false', 'f', 'no', 'n') THEN 0
      WHEN {{ text }} IN ('1', '1.0', 'true', 't', 'yes', 'y') THEN 1
      WHEN {{ text }} NOT IN ('', 'nan') THEN -1
    END
  {% endif %}
{%- endmacro %}

{# The same, but NULL for a loan that fails the optional condition `observed`. #}
{% macro parse_observed_outcome(expression, observed) -%}
  {% if observed %} CASE WHEN {{ flag(observed) }} THEN {{ parse_outcome(expression) }} END
  {% else %} {{ parse_outcome(expression) }}
  {% endif %}
{%- endmacro %}
