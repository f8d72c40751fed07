{# IFRS 9 staging. `creditsql/finance/staging.py` lists the rules in order of precedence. #}
{% from "finance/hazards.sql" import curve_from_today, to_hazard, to_probability %}

{% macro impaired(stage_3_conditions, has_closed) -%}
  {% if has_closed %} NOT closed AND {% endif %} (FALSE {% for condition in stage_3_conditions %} OR {{ condition }} {% endfor %})
{%- endmacro %}

{% macro origination_forward_hazard() -%}
  {{ to_hazard("origination_pd" | name) }} / curve_at_origination * curve_in_year
{%- endmacro %}

{% macro origination_forward_pd() -%}
  {{ to_probability("origination_forward_hazard" | name) }}
{%- endmacro %}

{% macro is_past_due_at_least(days) -%}
  days_past_due >= {{ days }}
{%- endmacro %}

{% macro is_past_due_over(days) -%}
  days_past_due > {{ days }}
{%- endmacro %}

{% macro is_days_past_due_missing() -%}
  days_past_due IS NULL
{%- endmacro %}

{# A significant increase in credit risk (SICR). The tolerance keeps rounding from deciding a PD that is exactly on a
   threshold. #}
{% macro has_pd_increased(provision) -%}
  year_pd >= {{ provision.pd_ratio * (1 - 1e-9) }} * origination_forward_pd
  AND year_pd > {{ 1 + 1e-9 }} * origination_forward_pd
  AND year_pd - origination_forward_pd >= {{ provision.min_pd_rise * (1 - 1e-9) }}
{%- endmacro %}

{% macro is_pd_increase_unknown() -%}
  year_pd + origination_forward_pd IS NULL
{%- endmacro %}

{% macro is_performing() -%}
  NOT impaired
{%- endmacro %}

{% macro stage(rules) -%}
  CAST(CASE {% for rule in rules %} WHEN {{ rule.condition }} THEN {{ rule.stage }} {% endfor %} END AS INT)
{%- endmacro %}

{% macro stage_reason(rules) -%}
  CASE {% for rule in rules %} WHEN {{ rule.condition }} THEN {{ rule.reason }} {% endfor %} END
{%- endmacro %}

{% macro one_if_impaired(pd) -%}
  CASE WHEN impaired THEN 1 ELSE {{ pd }} END
{%- endmacro %}

{% macro lifetime_hazard(curve) -%}
  hazard_scale * {{ curve_from_today(curve, "months_left" | name) }}
{%- endmacro %}

{% macro pd_lifetime() -%}
  {{ one_if_impaired(to_probability("lifetime_hazard" | name)) }}
{%- endmacro %}
