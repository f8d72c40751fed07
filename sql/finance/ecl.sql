{# Expected credit loss in each scenario, and its weighted mean. `creditsql/finance/ecl.py` orders the CTEs. #}
{% from "finance/hazards.sql" import to_hazard %}
{% from "macros/normal.sql" import normal_inverse, normal_tail_hazard, normal_tail_hazard_inverse %}
{% from "macros/values.sql" import at_least %}

{% macro monthly_effective_rate() -%}
  (LN(1 + effective_rate) / 12)
{%- endmacro %}

{# The value at default of each unit recovered, after the cost and the delay of recovery. #}
{% macro net_recovery_factor(monthly_discount, has_cost, has_delay) -%}
  1
  {% if has_cost %} * (1 - recovery_cost) {% endif %}
  {% if has_delay %} * EXP(-recovery_months * {{ monthly_discount }}) {% endif %}
{%- endmacro %}

{% macro scenario_lgd(scenario) -%}
  CASE WHEN valid_lgd IS NOT NULL THEN
    LEAST(GREATEST(valid_lgd * {{ scenario.lgd_multiplier }} + {{ scenario.lgd_shift }}, 0), 1)
  END
{%- endmacro %}

{# ---- The PD in a scenario, by the single-factor (Vasicek) model. #}

{# A PD near 1 keeps its precision only as a survival probability, so the shift uses the smaller of the two. #}
{% macro year_tail() -%}
  CASE WHEN year_pd > {{ 0.5 }} THEN DECAY(hazard_scale * curve_in_year) ELSE year_pd END
{%- endmacro %}

{# Above a hazard of 100, the survival probability nears underflow, so the threshold comes from the hazard itself. #}
{% macro year_threshold() -%}
  {% set year_hazard %}hazard_scale * curve_in_year{% endset %}
  CASE
    WHEN {{ year_hazard }} > 100 THEN {{ normal_tail_hazard_inverse(year_hazard) }}
    ELSE SIGN({{ 0.5 }} - year_pd) * {{ normal_inverse("year_tail" | name, "year_root" | name) }}
  END
{%- endmacro %}

{% macro scenario_threshold(z, is_through_the_cycle) -%}
  year_threshold {% if is_through_the_cycle %} / SQRT(1 - correlation) {% endif %}
  - {{ z }} * SQRT(correlation / (1 - correlation))
{%- endmacro %}

{% macro scenario_year_pd(threshold, tail) -%}
  CASE WHEN {{ threshold }} > 0 THEN 1 - {{ tail }} ELSE {{ tail }} END
{%- endmacro %}

{% macro scenario_hazard_scale(threshold, tail) -%}
  CASE
    WHEN curve_in_year = 0 THEN hazard_scale
    WHEN {{ threshold }} >= 29 THEN {{ normal_tail_hazard(threshold) }} / curve_in_year
    WHEN {{ threshold }} > 0 THEN -LN({{ tail }}) / curve_in_year
    ELSE {{ to_hazard(tail) }} / curve_in_year
  END
{%- endmacro %}

{# ---- Losses. A share is the present value of the balance that defaults, per unit of current exposure. #}

{# The share within the forecast, plus the later share times the probability of surviving the forecast. #}
{% macro share_with_reversion(forecast_share, scale) -%}
  {{ forecast_share }} + DECAY({{ scale }} * forecast_curve) * share_after_forecast
{%- endmacro %}

{# A negative discount rate can lift the present value of the recoveries above the exposure, which is no gain. #}
{% macro scenario_loss(lgd, share, allows_negative_discount) -%}
  {% set loss_rate %}({{ lgd }} + (1 - {{ lgd }}) * (1 - net_recovery_factor)){% endset %}
  CASE WHEN current_exposure = 0 THEN 0 ELSE
    current_exposure
    * {% if allows_negative_discount %} {{ at_least(loss_rate, 0) }} {% else %} {{ loss_rate }} {% endif %}
    * CASE WHEN impaired THEN 1 WHEN NOT impaired THEN {{ share }} END
  END
{%- endmacro %}

{% macro weighted_loss(losses) -%}
  {% for weight, loss in losses %} {{ weight }} * {{ loss }} {% if not loop.last %} + {% endif %} {% endfor %}
{%- endmacro %}

{% macro loss_for_stage(year_loss, lifetime_loss) -%}
  CASE WHEN current_exposure = 0 THEN 0 WHEN stage = 1 THEN {{ year_loss }} WHEN stage > 1 THEN {{ lifetime_loss }} END
{%- endmacro %}
