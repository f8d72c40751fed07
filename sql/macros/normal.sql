{# The standard normal distribution, in SQL that every engine runs.
   These macros repeat their arguments, so pass the name of a column from an earlier CTE. NULL gives NULL. #}

{# Numerator and denominator, highest power first: Hart (1968), then Wichura's AS241. #}
{% set HART = (
  [
    0.0352624965998911, 0.700383064443688, 6.37396220353165, 33.912866078383, 112.079291497871, 221.213596169931,
    220.206867912376,
  ],
  [
    0.0883883476483184, 1.75566716318264, 16.064177579207, 86.7807322029461, 296.564248779674, 637.333633378831,
    793.826512519948, 440.413735824752,
  ],
) %}
{% set CENTRAL = (
  [
    2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987, 13731.69376550946,
    1971.5909503065513, 133.14166789178438, 3.3871328727963665,
  ],
  [
    5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597, 5394.196021424751,
    687.1870074920579, 42.31333070160091, 1.0,
  ],
) %}
{% set MIDDLE = (
  [
    0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684, 3.6478483247632045,
    5.769497221460691, 4.630337846156546, 1.4234371107496835,
  ],
  [
    1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008, 0.6897673349851,
    1.6763848301838038, 2.053191626637759, 1.0,
  ],
) %}
{% set TAIL = (
  [
    2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
    0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103,
  ],
  [
    2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
    0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0,
  ],
) %}

{% macro polynomial(coefficients, x) -%}
  {% for _ in coefficients[1:] %}({% endfor %}{{ coefficients[0] }}
  {% for coefficient in coefficients[1:] %} * {{ x }} + {{ coefficient }}){% endfor %}
{%- endmacro %}

{% macro rational_function(polynomials, x) -%}
  {{ polynomial(polynomials[0], x) }} / {{ polynomial(polynomials[1], x) }}
{%- endmacro %}

{# N(-|x|). The first and last branches keep PostgreSQL from raising an underflow. #}
{% macro normal_tail(x) -%}
  {% set z %}ABS({{ x }}){% endset %}
  CASE
    WHEN {{ z }} < {{ 1e-100 }} THEN {{ 0.5 }}
    WHEN {{ z }} < {{ 7.07106781186547 }} THEN EXP({{ -0.5 }} * {{ x }} * {{ x }}) * {{ rational_function(HART, z) }}
    WHEN {{ z }} < 30 THEN EXP({{ -0.5 }} * {{ x }} * {{ x }}) / {{ 2.506628274631 }}
      / ({{ z }} + 1 / ({{ z }} + 2 / ({{ z }} + 3 / ({{ z }} + 4 / ({{ z }} + {{ 0.65 }})))))
    WHEN {{ z }} >= 30 THEN 0
  END
{%- endmacro %}

{# -LN(N(-x)) for x of 29 or more, where N(-x) nears underflow: the asymptotic series of Mills' ratio. #}
{% macro normal_tail_hazard(x) -%}
  {% set square %}({{ x }} * {{ x }}){% endset %}
  ({{ square }} / 2 + LN({{ x }} * {{ 2.506628274631 }}) + (1 - ({{ 2.5 }} - {{ 37 / 3 }} / {{ square }}) / {{ square }}) / {{ square }})
{%- endmacro %}

{# Its inverse, to 2e-10 for a `hazard` of 100 or more: an asymptotic series in u = 2 x hazard - LN(2 x pi). #}
{% macro normal_tail_hazard_inverse(hazard) -%}
  {% set u %}(2 * {{ hazard }} - {{ 1.8378770664093453 }}){% endset %}
  {% set log_u %}LN({{ u }}){% endset %}
  SQRT({{ u }} - {{ log_u }} + (
    {{ log_u }} - 2 + ({{ polynomial([0.5, -3, 7], log_u) }} + {{ polynomial([1 / 3, -3.5, 17, -107 / 3], log_u) }} / {{ u }}) / {{ u }}
  ) / {{ u }})
{%- endmacro %}

{# N(x), to 1e-15. #}
{% macro normal_cdf(x) -%}
  (CASE WHEN {{ x }} > 0 THEN 1 ELSE 0 END + CASE WHEN {{ x }} > 0 THEN -1 ELSE 1 END * {{ normal_tail(x) }})
{%- endmacro %}

{# The inverse takes two CTEs: one computes `normal_root(p)`, and the next passes that column to `normal_inverse`. #}
{% macro normal_root(p) -%}
  CASE
    WHEN ABS({{ p }} - {{ 0.5 }}) <= {{ 0.425 }} THEN {{ 0.180625 }} - ({{ p }} - {{ 0.5 }}) * ({{ p }} - {{ 0.5 }})
    WHEN {{ p }} IS NOT NULL THEN SQRT(-LN(GREATEST(LEAST({{ p }}, 1 - {{ p }}), {{ 1e-300 }})))
  END
{%- endmacro %}

{# G(p), to 1e-15. For 0 and 1 it gives -37 and 37, which `normal_cdf` turns back into 0 and 1. #}
{% macro normal_inverse(p, root) -%}
  {% set middle %}({{ root }} - {{ 1.6 }}){% endset %}
  {% set tail %}({{ root }} - 5){% endset %}
  CASE
    WHEN {{ root }} < 1 THEN ({{ p }} - {{ 0.5 }}) * {{ rational_function(CENTRAL, root) }}
    WHEN {{ root }} <= 5 THEN SIGN({{ p }} - {{ 0.5 }}) * {{ rational_function(MIDDLE, middle) }}
    ELSE SIGN({{ p }} - {{ 0.5 }}) * {{ rational_function(TAIL, tail) }}
  END
{%- endmacro %}
