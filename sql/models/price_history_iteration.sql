{# One iteration of `price_history.sql`: a Newton step for the assets, and one for their risk. Each query reads the one
   above it. `keys` are the columns that identify a company. #}
{% from "macros/normal.sql" import normal_cdf %}
{% from "macros/options.sql" import asset_step, density %}
{% from "macros/values.sql" import clamp, join_with_commas %}

{% macro input_columns(keys) -%}
  {{ join_with_commas(keys) }}, trading_day, equity, debt, rate, equity_ratio, log_debt
{%- endmacro %}

{% macro horizon_risk(keys, days_in_horizon) -%}
  STDDEV_SAMP(growth) OVER (PARTITION BY {{ join_with_commas(keys) }}) * {{ days_in_horizon ** 0.5 }}
{%- endmacro %}

{% macro initial_estimates(keys, days_in_horizon) -%}
  SELECT {{ input_columns(keys) }}, log_assets, {{ clamp(horizon_risk(keys, days_in_horizon), 1e-8, 50) }} AS risk
{%- endmacro %}

{% macro distances(keys) -%}
  SELECT {{ input_columns(keys) }}, log_assets, risk,
    GREATEST(log_assets / risk + risk / 2, -20) AS d1,
    log_assets / risk - risk / 2 AS d2
{%- endmacro %}

{% macro probabilities() -%}
  SELECT *, {{ normal_cdf("d1" | name) }} AS n1, {{ normal_cdf("d2" | name) }} AS n2
{%- endmacro %}

{# `response` is the derivative of the solved log assets with respect to the risk. #}
{% macro assets() -%}
  SELECT *,
    LEAST(GREATEST(log_assets + {{ asset_step("log_assets" | name, "n1" | name, "n2" | name, "equity_ratio" | name) }}, -50), 80) AS solved,
    CASE WHEN d1 < 12 THEN -{{ density("d1" | name) }} / n1 ELSE 0 END AS response
{%- endmacro %}

{% macro returns(keys) -%}
  {% set by_day %}PARTITION BY {{ join_with_commas(keys) }} ORDER BY trading_day{% endset %}
  SELECT *,
    solved + log_debt - LAG(solved + log_debt) OVER ({{ by_day }}) AS growth,
    response - LAG(response) OVER ({{ by_day }}) AS growth_response
{%- endmacro %}

{% macro measured_risk(keys, days_in_horizon) -%}
  SELECT *,
    {{ horizon_risk(keys, days_in_horizon) }} AS observed_risk,
    COVAR_SAMP(growth, growth_response) OVER (PARTITION BY {{ join_with_commas(keys) }}) * {{ days_in_horizon }} AS covariance
{%- endmacro %}

{% macro next_risk() -%}
  LEAST(GREATEST(risk + (observed_risk - risk) / GREATEST(1 - covariance / NULLIF(observed_risk, 0), {{ 0.2 }}), {{ 1e-8 }}), 50)
{%- endmacro %}

{% macro next_estimates(keys, is_last) -%}
  SELECT {{ input_columns(keys) }},
    LEAST(GREATEST(solved + response * ({{ next_risk() }} - risk), -50), 80) AS log_assets,
    {{ next_risk() }} AS risk
    {% if is_last %}
      , (ABS(observed_risk - risk) + ABS(solved - log_assets)) / risk AS relative_error
      , ROW_NUMBER() OVER (PARTITION BY {{ join_with_commas(keys) }} ORDER BY trading_day DESC) AS recency
    {% endif %}
{%- endmacro %}
