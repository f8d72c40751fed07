{# Small formulas that many templates share. #}

{% macro join_with_commas(values) -%}
  {% for value in values %}{{ value }}{% if not loop.last %}, {% endif %}{% endfor %}
{%- endmacro %}

{% macro join_with_plus(values) -%}
  {% for value in values %}{{ value }}{% if not loop.last %} + {% endif %}{% endfor %}
{%- endmacro %}

{# DuckDB rewrites a list of five or more values as a join. Its optimizer then needs exponential time and memory for
   an aggregate over the finance CTEs. #}
{% macro is_one_of(value, values) -%}
  (
  {%- for batch in values | batch(4) %}{{ value }} IN ({{ join_with_commas(batch) }}){% if not loop.last %} OR {% endif %}{% endfor -%}
  )
{%- endmacro %}

{% macro null_number() -%}
  CAST(NULL AS DOUBLE)
{%- endmacro %}

{% macro null_text() -%}
  CAST(NULL AS TEXT)
{%- endmacro %}

{% macro row_number() -%}
  ROW_NUMBER() OVER ()
{%- endmacro %}

{% macro without_nan(value) -%}
  CASE WHEN NOT IS_NOT_A_NUMBER({{ value }}) THEN {{ value }} END
{%- endmacro %}

{% macro finite(value) -%}
  CASE WHEN ABS({{ value }}) < {{ INFINITY }} THEN {{ value }} END
{%- endmacro %}

{# NULL becomes a bound. `at_least` and `at_most` preserve it. #}
{% macro clamp(value, low, high) -%}
  LEAST(GREATEST({{ value }}, {{ low }}), {{ high }})
{%- endmacro %}

{% macro at_most(value, maximum) -%}
  CASE WHEN {{ value }} > {{ maximum }} THEN {{ maximum }} ELSE {{ value }} END
{%- endmacro %}

{% macro at_least(value, minimum) -%}
  CASE WHEN {{ value }} < {{ minimum }} THEN {{ minimum }} ELSE {{ value }} END
{%- endmacro %}

{# A `BoundExpression` as a number. NaN becomes NULL. #}
{% macro number(expression) -%}
  {% set value %}CAST({{ expression.sql }} AS DOUBLE){% endset %}
  {% if is_numeric(expression.data_type) %} {{ expression.sql }}
  {% elif expression.data_type == "boolean" %} CAST(CAST({{ expression.sql }} AS INT) AS DOUBLE)
  {% elif expression.is_constant %} {{ value }}
  {% else %} {{ without_nan(value) }}
  {% endif %}
{%- endmacro %}

{# A `BoundExpression` as a condition. NULL becomes FALSE. #}
{% macro flag(expression) -%}
  COALESCE(
    {% if expression.data_type == "boolean" %} {{ expression.sql }}
    {% elif is_numeric(expression.data_type) %} {{ expression.sql }} <> 0
    {% elif expression.data_type == "text" %}
      {% from "macros/transforms.sql" import parse_flag %} {{ parse_flag(expression.sql, [""]) }}
    {% else %} AS_FLAG({{ expression.sql }})
    {% endif %}, FALSE)
{%- endmacro %}

{% macro probability(log_odds) -%}
  1 / (1 + EXP(-({{ log_odds }})))
{%- endmacro %}

{# For log-odds of any size: PostgreSQL raises an error when a double overflows. NULL becomes a bound. #}
{% macro bounded_probability(log_odds) -%}
  1 / (1 + EXP(-{{ clamp(log_odds, -200, 200) }}))
{%- endmacro %}

{# NULL becomes a bound. #}
{% macro log_odds(probability, floor) -%}
  -LN(1 / {{ clamp(probability, floor, 1 - floor) }} - 1)
{%- endmacro %}

{# Linear interpolation between `knots` of (x, y). `below` and `above` are the values outside them. #}
{% macro piecewise_linear(x, knots, below, above) -%}
  CASE
    WHEN {{ x }} < {{ knots[0][0] | threshold }} THEN {{ below }}
  {% for (x0, y0), (x1, y1) in zip(knots, knots[1:]) %}
    WHEN {{ x }} < {{ x1 | threshold }} THEN {{ y0 }} + ({{ x }} - {{ x0 }}) * {{ (y1 - y0) / (x1 - x0) }}
  {% endfor %}
    ELSE {{ above }}
  END
{%- endmacro %}

{# Rows of constants, as a table. #}
{% macro constant_table(names, rows) -%}
  (VALUES {% for row in rows %}({{ join_with_commas(row) }}){% if not loop.last %}, {% endif %}{% endfor %})
  AS constants ({{ join_with_commas(names | map("name")) }})
{%- endmacro %}
