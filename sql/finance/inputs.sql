{# The per-loan inputs of the finance sections. A value that is out of range becomes NULL. #}
{% from "macros/limits.sql" import is_within %}
{% from "macros/values.sql" import at_least %}

{# One of a few words, such as a repayment type, in lower case. #}
{% macro choice(expression) -%}
  CATEGORY_KEY(CAST({{ expression.sql }} AS TEXT))
{%- endmacro %}

{% macro valid_input(column, limit) -%}
  CASE WHEN {{ is_within(column, limit) }} THEN {{ column }} END
{%- endmacro %}

{% macro valid_pd() -%}
  CASE WHEN pd BETWEEN 0 AND 1 THEN pd END
{%- endmacro %}

{% macro valid_lgd() -%}
  CASE WHEN lgd BETWEEN 0 AND 1 THEN lgd END
{%- endmacro %}

{# For a new term loan, EAD is the balance at default, so the exposure today is the amount drawn. #}
{% macro drawn_exposure(has_closed) -%}
  CASE {% if has_closed %} WHEN closed THEN 0 {% endif %} WHEN ABS(drawn) < {{ INFINITY }} THEN {{ at_least("drawn" | name, 0) }} END
{%- endmacro %}
