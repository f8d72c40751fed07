{# The Basel IRB risk weight. `creditsql/finance/capital.py` orders the CTEs. #}
{% from "finance/hazards.sql" import to_probability %}
{% from "macros/normal.sql" import normal_cdf, normal_inverse %}
{% from "macros/values.sql" import at_least %}
{% set NORMAL_QUANTILE_999 = 3.090232306167813 %}

{% macro pd_floor(has_transactor) -%}
  CASE WHEN asset_class = 'qrre' {% if has_transactor %} AND NOT given_transactor {% endif %}
  THEN {{ 0.001 }} ELSE {{ 0.0005 }} END
{%- endmacro %}

{% macro lgd_floor() -%}
  CASE asset_class
    WHEN 'residential_mortgage' THEN {{ 0.05 }}
    WHEN 'qrre' THEN {{ 0.5 }}
    WHEN 'other_retail' THEN {{ 0.3 }}
    WHEN 'corporate' THEN {{ 0.25 }}
  END
{%- endmacro %}

{% macro user_lgd_floor() -%}
  COALESCE(lgd_floor, {{ lgd_floor() }})
{%- endmacro %}

{# Decreases from `high` at a PD of 0 to `low` at a PD of 1. #}
{% macro correlation_by_pd(low, high, decay_rate) -%}
  {% set exponent %}{{ decay_rate }} * capital_pd{% endset %}
  {{ high }} - {{ high - low }} * {{ to_probability(exponent) }} / (1 - EXP(-{{ decay_rate | float }}))
{%- endmacro %}

{% macro firm_size_adjustment() -%}
  {{ 0.04 }} * (50 - CASE WHEN sales < 5 THEN 5 WHEN sales > 50 THEN 50 ELSE sales END) / 45
{%- endmacro %}

{% macro asset_correlation(has_sales) -%}
  CASE asset_class
    WHEN 'residential_mortgage' THEN {{ 0.15 }}
    WHEN 'qrre' THEN {{ 0.04 }}
    WHEN 'other_retail' THEN {{ correlation_by_pd(0.03, 0.16, 35) }}
    WHEN 'corporate' THEN {{ correlation_by_pd(0.12, 0.24, 50) }} {% if has_sales %} - {{ firm_size_adjustment() }} {% endif %}
  END
{%- endmacro %}

{# The maturity adjustment has a pole near a PD of 0.0003%, which only an unfloored PD can reach. #}
{% macro maturity_slope() -%}
  POWER({{ 0.11852 }} - {{ 0.05478 }} * LN(GREATEST(capital_pd, {{ 1e-5 }})), 2)
{%- endmacro %}

{% macro maturity_adjustment() -%}
  CASE WHEN asset_class = 'corporate' THEN
    (1 + (CASE WHEN maturity < 1 THEN 1 WHEN maturity > 5 THEN 5 ELSE maturity END - {{ 2.5 }}) * maturity_slope)
    / (1 - {{ 1.5 }} * maturity_slope)
  ELSE 1 END
{%- endmacro %}

{% macro stressed_default_threshold() -%}
  ({{ normal_inverse("capital_pd" | name, "capital_root" | name) }} + SQRT(capital_correlation) * {{ NORMAL_QUANTILE_999 }})
  / SQRT(1 - capital_correlation)
{%- endmacro %}

{# The capital requirement K, as a share of the exposure. #}
{% macro performing_requirement() -%}
  capital_lgd * ({{ normal_cdf("stressed_default_threshold" | name) }} - capital_pd) * maturity_adjustment
{%- endmacro %}

{% macro requirement_by_status() -%}
  CASE WHEN in_default THEN capital_lgd - valid_lgd ELSE {{ performing_requirement() }} END
{%- endmacro %}

{% macro risk_weight() -%}
  {{ 12.5 }} * {{ at_least("capital_requirement" | name, 0) }}
{%- endmacro %}

{% macro rwa() -%}
  CASE WHEN current_exposure = 0 THEN 0 ELSE current_exposure * {{ risk_weight() }} END
{%- endmacro %}
