{# The interest rates at which the present value of a loan's income equals its costs. Costs accrue on the balance that
   is performing at the start of a period, and interest only on the balance that is still performing at its end.
   `creditsql/finance/pricing.py` orders the CTEs. #}
{% from "finance/hazards.sql" import curve_from_today %}
{% from "macros/values.sql" import at_least %}

{% macro earning_balance(drawn, has_closed, has_default) -%}
  CASE
    {% if has_closed %} WHEN closed THEN 0 {% endif %}
    {% if has_default %} WHEN in_default THEN 0 {% endif %}
    WHEN {{ drawn }} < 0 THEN 0
    ELSE {{ drawn }}
  END
{%- endmacro %}

{% macro discount_rate() -%}
  {{ at_least("funding_rate" | name, 0) }}
{%- endmacro %}

{% macro funded_years(funded_periods) -%}
  {{ funded_periods }} * period_months / 12
{%- endmacro %}

{# A loan that is certain to default in its first period earns nothing, but the subtraction leaves a rounding error. #}
{% macro earning_years(curve) -%}
  CASE WHEN valid_pd < 1 OR {{ curve_from_today(curve, "period_months" | name) }} = 0 THEN
    NULLIF(earning_balance * (funded_years - defaulting_share * period_months / 12), 0)
  END
{%- endmacro %}

{% macro lifetime_cost(has_origination_cost) -%}
  earning_balance * funded_years * (funding_rate + operating_cost)
  + current_exposure * valid_lgd * defaulting_share
  {% if has_origination_cost %} + origination_cost {% endif %}
{%- endmacro %}

{% macro capital_from_share() -%}
  current_exposure * capital_share
{%- endmacro %}

{% macro capital_from_rwa(capital_ratio) -%}
  rwa * {{ capital_ratio }}
{%- endmacro %}

{# Capital replaces an equal amount of funding. #}
{% macro capital_cost(capital) -%}
  {{ capital }} * funded_years * (return_on_capital - funding_rate)
{%- endmacro %}

{% macro break_even_rate() -%}
  lifetime_cost / earning_years
{%- endmacro %}

{% macro target_rate() -%}
  (lifetime_cost + capital_cost) / earning_years
{%- endmacro %}

{% macro rate_gap() -%}
  target_rate - interest_rate
{%- endmacro %}

{% macro upfront_fee() -%}
  {% set gap %}({{ rate_gap() }}){% endset %}
  {{ at_least(gap, 0) }} * earning_years
{%- endmacro %}
