{# Defaulted loans: each loss model's estimate beside the realised value, as sums over small cells. #}
{% macro assign_band(value, lowest) -%}
  FLOOR(LEAST(GREATEST({{ value }}, {{ lowest }}), 1) * 20)
{%- endmacro %}

{# The conversion factor that an exposure implies. #}
{% macro compute_ccf(exposure) -%}
  {% if has_limit %}
    CASE WHEN creditsql_limit > amount THEN ({{ exposure | name }} - amount) / (creditsql_limit - amount) END
  {% else %} CASE WHEN amount > 0 THEN {{ exposure | name }} / amount END
  {% endif %}
{%- endmacro %}

WITH defaults AS (
  SELECT *,
    {% if has_recoveries %}
      CASE WHEN creditsql_at_default > 0 AND creditsql_recovered IS NOT NULL
        THEN LEAST(GREATEST(creditsql_recovered / creditsql_at_default, 0), 1) END
    {% else %} CAST(NULL AS DOUBLE)
    {% endif %} AS recovered_share
  FROM {{ scores }}
  WHERE creditsql_outcome = 1 AND creditsql_weight > 0
),

pairs AS (
  SELECT creditsql_held_out AS held_out, measure,
    CASE measure
      {% for name in measures %} WHEN {{ loop.index0 }} THEN {% if name == "ccf" %} {{ compute_ccf("ead") }} {% else %} {{ name | name }} {% endif %} {% endfor %}
    END AS estimate,
    CASE measure
      {% for name in measures %} WHEN {{ loop.index0 }} THEN
        {% if name == "recovery_chance" %} CASE WHEN recovered_share > 0 THEN 1 WHEN recovered_share = 0 THEN 0 END
        {% elif name == "recovery_rate" %} NULLIF(recovered_share, 0)
        {% elif name == "lgd" %} 1 - recovered_share
        {% else %} {{ compute_ccf("creditsql_at_default") }}
        {% endif %}
      {% endfor %}
    END AS realised,
    {# As in the fit, a revolving loan weighs as much as its undrawn limit. #}
    creditsql_weight
      {% if "ccf" in measures and has_limit %}
        * CASE measure WHEN {{ measures.index("ccf") }} THEN creditsql_limit - amount ELSE 1 END
      {% endif %} AS weight,
    creditsql_weight AS loan_weight
  FROM defaults
  CROSS JOIN (VALUES {% for name in measures %}({{ loop.index0 }}){% if not loop.last %}, {% endif %}{% endfor %}) AS measures (measure)
),

banded AS (
  SELECT *,
    {# The probability of a recovery is ranked, so it keeps all its values: a few thousand at most. #}
    {% if "recovery_chance" in measures %} CASE measure WHEN {{ measures.index("recovery_chance") }} THEN estimate ELSE {{ assign_band("estimate" | name, 0) }} END
    {% else %} {{ assign_band("estimate" | name, 0) }}
    {% endif %} AS estimate_band,
    {{ assign_band("realised" | name, 0) }} AS realised_band,
    {{ assign_band("residual" | name, -1) }} AS residual_band
  FROM (SELECT *, realised - estimate AS residual FROM pairs) AS residuals
  WHERE ABS(estimate) < {{ INFINITY }} AND ABS(realised) < {{ INFINITY }}
)

SELECT held_out, measure, estimate_band, realised_band, residual_band,
  SUM(loan_weight) AS loans,
  SUM(weight) AS weight,
  SUM(weight * estimate) AS estimate,
  SUM(weight * realised) AS realised,
  SUM(weight * estimate * estimate) AS estimate_squared,
  SUM(weight * realised * realised) AS realised_squared,
  SUM(weight * estimate * realised) AS product
FROM banded
GROUP BY held_out, measure, estimate_band, realised_band, residual_band
