{# A scorecard: from the sum of the points to the score, and from the score to the PD. #}
{% from "compiler/bit_packing.sql" import unpack %}
{% from "macros/values.sql" import piecewise_linear, probability %}

{% macro total_points(total, base) -%}
  {{ unpack(total) }} {% if base %} + {{ base }} {% endif %}
{%- endmacro %}

{% macro integer_score(total) -%}
  CAST({{ total }} AS INT)
{%- endmacro %}

{# Points with a few decimals are summed as integers, so 0.1 + 0.2 is exactly 0.3. #}
{% macro decimal_score(total, decimals) -%}
  ({{ total }}) / {{ 10.0 ** decimals }}
{%- endmacro %}

{% macro pd_from_line(link) -%}
  1 / (1 + EXP((score - {{ link.offset }}) / {{ link.factor }}))
{%- endmacro %}

{% macro extrapolate(knot, factor) -%}
  {{ knot[1] }} + ({{ knot[0] }} - score) / {{ factor }}
{%- endmacro %}

{% macro pd_from_curve(link) -%}
  {{ probability(piecewise_linear(
    "score" | name,
    link.knots,
    below=extrapolate(link.knots[0], link.factor),
    above=extrapolate(link.knots[-1], link.factor),
  )) }}
{%- endmacro %}
