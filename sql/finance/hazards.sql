{# Conversions between a probability and a cumulative hazard, which is -LN(1 - probability) and is additive over time. #}

{# 1 - EXP(-x), without the loss of precision when x is small. #}
{% macro to_probability(x) -%}
  (2 * TANH(({{ x }}) / 2) / (1 + TANH(({{ x }}) / 2)))
{%- endmacro %}

{# A probability of 1 is an infinite hazard. A finite value stands for it, so that its product with a zero hazard of the
   default curve is 0. It is large enough that no loan survives any other month. #}
{% macro to_hazard(p) -%}
  CASE
    WHEN {{ p }} < {{ 1e-30 }} THEN 0
    WHEN {{ p }} < {{ 1e-5 }} THEN {{ p }} * (1 + {{ p }} * ({{ 0.5 }} + {{ p }} / 3))
    WHEN {{ p }} < 1 THEN -LN(1 - {{ p }})
    WHEN {{ p }} = 1 THEN {{ 1e15 }}
  END
{%- endmacro %}

{% macro piecewise_hazard(curve, months) -%}
  CASE
  {% for interval in curve %}
    WHEN {% if interval.end %} {{ months }} < {{ interval.end }} {% else %} {{ months }} >= {{ interval.start }} {% endif %}
    THEN {{ interval.cumulative_hazard }} + {{ interval.hazard }} * ({{ months }} - {{ interval.start }})
  {% endfor %}
  END
{%- endmacro %}

{# The cumulative hazard of the default curve over a loan's first `months` on book. #}
{% macro curve_from_origination(curve, months) -%}
  {% if curve | length == 1 %} ({{ curve[0].hazard }} * {{ months }})
  {% else %} {{ piecewise_hazard(curve, months) }}
  {% endif %}
{%- endmacro %}

{# The same over the next `months`. #}
{% macro curve_from_today(curve, months) -%}
  {% set end_age %}(loan_age + {{ months }}){% endset %}
  {% if curve | length == 1 %} ({{ curve[0].hazard }} * {{ months }})
  {% else %} ({{ piecewise_hazard(curve, end_age) }} - curve_to_date)
  {% endif %}
{%- endmacro %}
