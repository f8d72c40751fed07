{# Merton's model. `creditsql/models/market/merton_sql.py` orders the Newton iterations, and `at` holds the column
   names of one of them. `macros/options.sql` defines the units. #}
{% from "macros/normal.sql" import normal_cdf %}
{% from "macros/options.sql" import asset_step, density %}
{% from "macros/values.sql" import clamp %}

{% macro equity_ratio(volatility, drift, years) -%}
  CASE WHEN market_equity > {{ 1e-50 }} AND market_equity < {{ 1e50 }} AND market_debt >= 0 AND market_debt < market_equity * {{ 1e9 }}
    AND ABS(market_rate) <= 1 AND ABS({{ drift }}) <= 2 AND {{ volatility }} BETWEEN {{ 1e-6 }} AND 100
  THEN market_equity / GREATEST(market_debt * EXP(-market_rate * {{ years }}), market_equity * {{ 1e-30 }})
  END
{%- endmacro %}

{% macro horizon_risk(volatility, years) -%}
  {{ clamp(volatility, 1e-6, 100) }} * {{ years ** 0.5 }}
{%- endmacro %}

{# ---- The volatility of the equity is known: solve for d2. #}

{% macro initial_d2() -%}
  {% set min_risk %}(merton_risk * merton_equity / (1 + merton_equity)){% endset %}
  GREATEST(
    LN(1 + merton_equity) / {{ min_risk }} - {{ min_risk }} / 2 - merton_risk,
    LN(merton_equity) / merton_risk - merton_risk / 2,
    -20
  )
{%- endmacro %}

{% macro implied_risk(at) -%}
  merton_risk * merton_equity / (merton_equity + {{ at.n2 }})
{%- endmacro %}

{% macro implied_d1(at) -%}
  {{ at.d2 }} + {{ implied_risk(at) }}
{%- endmacro %}

{% macro density_ratio(at) -%}
  {{ density(at.d2) }} / (merton_equity + {{ at.n2 }})
{%- endmacro %}

{% macro implied_log_assets(at) -%}
  LN((merton_equity + {{ at.n2 }}) / {{ at.n1 }})
{%- endmacro %}

{% macro residual(at) -%}
  {{ implied_log_assets(at) }} - {{ at.risk }} * ({{ at.d2 }} + {{ at.risk }} / 2)
{%- endmacro %}

{% macro residual_derivative(at) -%}
  {{ at.density_ratio }} * (1 + {{ at.risk }} * {{ at.d1 }})
  - {{ density(at.d1) }} / {{ at.n1 }} * (1 - {{ at.risk }} * {{ at.density_ratio }}) - {{ at.risk }}
{%- endmacro %}

{% macro next_d2(at) -%}
  LEAST(GREATEST({{ at.d2 }} - ({{ residual(at) }}) / NULLIF({{ residual_derivative(at) }}, 0), -20), {{ 1e18 }})
{%- endmacro %}

{% macro d2_error(at, previous) -%}
  ABS({{ at.d2 }} - {{ previous.d2 }}) / (1 + ABS({{ at.d2 }})) + ABS({{ residual(at) }})
{%- endmacro %}

{# ---- The volatility of the assets is known: solve for their value. #}

{% macro initial_log_assets() -%}
  LN(1 + merton_equity)
{%- endmacro %}

{% macro d1(at) -%}
  GREATEST({{ at.assets }} / merton_risk + merton_risk / 2, -20)
{%- endmacro %}

{% macro d2(at) -%}
  {{ at.assets }} / merton_risk - merton_risk / 2
{%- endmacro %}

{% macro next_log_assets(at) -%}
  LEAST(GREATEST({{ at.assets }} + {{ asset_step(at.assets, at.n1, at.n2, "merton_equity" | name) }}, -50), 80)
{%- endmacro %}

{% macro log_assets_error(at) -%}
  ABS({{ asset_step(at.assets, at.n1, at.n2, "merton_equity" | name) }}) / merton_risk
{%- endmacro %}

{# ---- The results. #}

{% macro converged() -%}
  COALESCE(merton_error < {{ 1e-6 }}, FALSE)
{%- endmacro %}

{% macro asset_value() -%}
  CASE WHEN converged THEN EXP(merton_log_assets) * market_equity / merton_equity END
{%- endmacro %}

{% macro asset_volatility(years) -%}
  CASE WHEN converged THEN merton_asset_risk / {{ years ** 0.5 }} END
{%- endmacro %}

{% macro distance_to_default(drift, years) -%}
  CASE WHEN converged AND market_debt > 0 THEN
    (merton_log_assets + ({{ drift }} - market_rate) * {{ years }}) / merton_asset_risk - merton_asset_risk / 2
  END
{%- endmacro %}

{% macro model_pd() -%}
  {% set negative_distance %}(-distance_to_default){% endset %}
  CASE WHEN converged AND market_debt = 0 THEN 0 ELSE {{ normal_cdf(negative_distance) }} END
{%- endmacro %}
