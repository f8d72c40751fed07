{# Logistic regression on raw features. An effect is one feature's term of the log-odds. #}
{% from "macros/bins.sql" import assign_bin %}
{% from "macros/values.sql" import bounded_probability, finite, join_with_plus, number %}

{# Arguments for COALESCE. An infinite number, such as a ratio with a denominator of 0, is missing. #}
{% macro finite_candidates(value, fill_rule) -%}
  {{ finite(value) }}{% if fill_rule %}, {{ finite(number(fill_rule)) }}{% endif %}
{%- endmacro %}

{% macro effect_with_fill(coefficient, candidates, fill) -%}
  {{ coefficient }} * COALESCE({{ candidates }}, {{ fill }})
{%- endmacro %}

{% macro effect_with_missing_term(coefficient, candidates, missing_coefficient) -%}
  COALESCE({{ coefficient }} * COALESCE({{ candidates }}, NULL), {{ missing_coefficient }})
{%- endmacro %}

{% macro categorical_effect(value, binning, coefficients, native) -%}
  {{ assign_bin(value, binning, coefficients, native) }}
{%- endmacro %}

{% macro model_pd(intercept, effects) -%}
  {{ bounded_probability(join_with_plus([intercept] + effects)) }}
{%- endmacro %}

{# For reason codes: how far the effect is below that of the average loan, as an integer number of billionths. #}
{% macro margin(reference, effect) -%}
  CAST(FLOOR(LEAST(GREATEST({{ reference }} - {{ effect }}, -100000), 100000) * {{ 1e9 }} + {{ 0.5 }}) AS BIGINT)
{%- endmacro %}
