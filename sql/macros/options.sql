{# Equity as a call option on a company's assets. Money is in units of the debt's present value, and a `risk` is a
   volatility times the square root of the horizon. Callers clamp every value, because PostgreSQL raises an error when
   a double overflows; a row that reaches a bound fails the convergence test. #}

{# The standard normal density. #}
{% macro density(x) -%}
  EXP(-LEAST({{ x }} * {{ x }} / 2, 200)) / {{ 2.5066282746310002 }}
{%- endmacro %}

{# The Newton step for ln(assets), from the equation ln(call) = ln(equity). #}
{% macro asset_step(log_assets, n1, n2, equity) -%}
  {% set asset_leg %}(EXP({{ log_assets }}) * {{ n1 }}){% endset %}
  {% set call_value %}GREATEST({{ asset_leg }} - {{ n2 }}, {{ 1e-100 }}){% endset %}
  LN({{ equity }} / {{ call_value }}) * {{ call_value }} / {{ asset_leg }}
{%- endmacro %}
