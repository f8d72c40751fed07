{# Each loan's remaining life, and its PD over any part of it. A `curve_*` column is a cumulative hazard of the default
   curve. A loan's own hazard is that times its `hazard_scale`. #}
{% from "finance/hazards.sql" import to_hazard, to_probability %}
{% from "macros/values.sql" import at_least %}

{% macro loan_age() -%}
  CAST(FLOOR(months_on_book) AS DOUBLE)
{%- endmacro %}

{% macro stated_remaining_term() -%}
  CEIL(remaining_term)
{%- endmacro %}

{% macro full_term() -%}
  CEIL(term)
{%- endmacro %}

{% macro term_less_age(age) -%}
  CEIL(term) - {{ age }}
{%- endmacro %}

{# The term of revolving credit is its expected life from today. #}
{% macro remaining_term_by_repayment(age) -%}
  CEIL(term) - CASE WHEN repayment = 'revolving' THEN 0 WHEN repayment IS NOT NULL THEN {{ age }} END
{%- endmacro %}

{% macro months_left(months_to_maturity) -%}
  CAST({{ at_least(months_to_maturity, 1) }} AS DOUBLE)
{%- endmacro %}

{% macro horizon_until_maturity(horizon) -%}
  CASE WHEN term < {{ horizon }} THEN CEIL(term) ELSE {{ horizon }} END
{%- endmacro %}

{% macro divisor(value) -%}
  NULLIF({{ value }}, 0)
{%- endmacro %}

{# The number of remaining payment periods, and their length. #}
{% macro periods(payment_months) -%}
  CAST(CEIL(months_left / {{ payment_months }}) AS DOUBLE)
{%- endmacro %}

{% macro period_months(payment_months) -%}
  months_left / CEIL(months_left / {{ payment_months }})
{%- endmacro %}

{% macro hazard_scale() -%}
  {{ to_hazard("valid_pd" | name) }} / curve_in_window
{%- endmacro %}

{# Over the PD's own window, the result is exactly the PD. #}
{% macro pd_over(curve_hazard) -%}
  {% set loan_hazard %}hazard_scale * {{ curve_hazard }}{% endset %}
  CASE WHEN {{ curve_hazard }} = curve_in_window THEN valid_pd ELSE {{ to_probability(loan_hazard) }} END
{%- endmacro %}

{% macro one_in_default(pd) -%}
  CASE WHEN in_default THEN 1 ELSE {{ pd }} END
{%- endmacro %}
