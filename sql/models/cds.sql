{# A constant hazard rate, from the spread of a credit default swap or from the price of a bond.
   `creditsql/models/market/cds_sql.py` orders the secant iterations, and `at` holds the column names of one of them. #}
{% from "macros/values.sql" import clamp %}

{% macro has_valid_recovery() -%}
  market_recovery >= 0 AND market_recovery < 1
{%- endmacro %}

{% macro swap_hazard() -%}
  CASE WHEN {{ has_valid_recovery() }} AND market_spread BETWEEN 0 AND 2 THEN market_spread / (1 - market_recovery) END
{%- endmacro %}

{% macro swap_converged() -%}
  hazard IS NOT NULL
{%- endmacro %}

{# The years from the previous coupon to maturity. NULL if an input is invalid. #}
{% macro coupon_span(coupons_per_year) -%}
  CASE WHEN {{ has_valid_recovery() }} AND market_price > 0 AND market_price <= 3 AND market_coupon BETWEEN 0 AND 1
    AND ABS(market_rate) <= 1 AND market_maturity BETWEEN {{ 1e-4 }} AND 100
  THEN CEIL(market_maturity * {{ coupons_per_year }} - {{ 1e-9 }}) / {{ coupons_per_year }} END
{%- endmacro %}

{% macro dirty_price() -%}
  market_price + market_coupon * (bond_span - market_maturity)
{%- endmacro %}

{% macro years_to_maturity() -%}
  CASE WHEN bond_span > 0 THEN market_maturity END
{%- endmacro %}

{% macro risky_rate(at) -%}
  CASE WHEN ABS(market_rate + {{ at.hazard }}) < {{ 1e-8 }} THEN {{ 1e-8 }}
  ELSE {{ clamp("market_rate" | name, -1, 1) }} + {{ at.hazard }} END
{%- endmacro %}

{# The bond pays coupons and its face value while the issuer survives, and `recovery` of its face value at default. #}
{% macro residual(at, coupons_per_year) -%}
  {% set face_value %}EXP(-LEAST({{ at.rate }} * bond_years, 200)){% endset %}
  CASE WHEN bond_years > 0 THEN
    {{ face_value }}
    + market_recovery * {{ at.hazard }} * (1 - {{ face_value }}) / {{ at.rate }}
    + market_coupon / {{ coupons_per_year }} * (EXP(-{{ at.rate }} * (bond_years - bond_span)) - {{ face_value }})
      / (EXP({{ at.rate }} / {{ coupons_per_year }}) - 1)
    - bond_price
  END
{%- endmacro %}

{% macro secant_step(at, previous) -%}
  {{ at.hazard }} - {{ at.residual }} * ({{ at.hazard }} - {{ previous.hazard }}) / ({{ at.residual }} - {{ previous.residual }})
{%- endmacro %}

{% macro next_hazard(at, previous) -%}
  CASE WHEN ABS({{ at.residual }}) > {{ 1e-14 }} AND ABS({{ at.residual }} - {{ previous.residual }}) > {{ 1e-14 }}
  THEN {{ clamp(secant_step(at, previous), 0, 50) }} ELSE {{ at.hazard }} END
{%- endmacro %}

{% macro bond_converged(at) -%}
  COALESCE(ABS({{ at.residual }}) < {{ 1e-8 }}, FALSE)
{%- endmacro %}

{% macro bond_hazard(at) -%}
  CASE WHEN converged THEN {{ at.hazard }} END
{%- endmacro %}

{% macro model_pd(years) -%}
  CASE WHEN converged THEN 1 - EXP(-LEAST(hazard * {{ years }}, 200)) END
{%- endmacro %}
