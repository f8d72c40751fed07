{# What each model predicts, and with which weight. `target` is a bound `Target` (datasets/training_query.py).
   The formulas read `defaulted`, `loan_weight`, and a column for each of the target's terms. NULL excludes a loan. #}

{% macro compute_target_value(target) -%}
  {% if target.name == "default" %}
    defaulted
  {% elif target.name == "recovery_chance" %}
    CASE WHEN at_default > 0 AND recovered > 0 THEN 1 WHEN at_default > 0 AND recovered <= 0 THEN 0 END
  {% elif target.name == "recovery_rate" %}
    CASE WHEN at_default > 0 AND recovered > 0 THEN LEAST(recovered / at_default, 1) END
  {% elif target.name == "ccf" and "credit_limit" in target.terms %}
    CASE WHEN credit_limit > drawn THEN (at_default - drawn) / (credit_limit - drawn) END
  {% elif target.name == "ccf" %}
    CASE WHEN drawn > 0 THEN at_default / drawn END
  {% endif %}
{%- endmacro %}

{# The conversion factor of an almost fully drawn account is unstable. Weighting by the undrawn limit gives the correct
   total exposure. #}
{% macro compute_target_weight(target) -%}
  loan_weight {% if "credit_limit" in target.terms %} * (credit_limit - drawn) / {{ target.mean_undrawn }} {% endif %}
{%- endmacro %}
