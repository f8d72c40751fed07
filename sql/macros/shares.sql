{# Each bin's share of its group's loans, current and in training, and its term of the population stability index (PSI). #}

{# A share of 0 has no logarithm, so it counts as 0.01%, or as the other side's share if that is less. #}
{% macro smoothed(share, other) -%}
  CASE WHEN {{ share }} > 0 THEN {{ share }} ELSE LEAST({{ other }}, {{ 0.0001 }}) END
{%- endmacro %}

{% macro psi_ctes(bin_totals, portfolio_only=false) -%}
  {% set current, training = "share" | name, "training_share" | name %}
  bin_shares AS (
    SELECT *,
      SUM(loans) OVER one_feature AS group_loans,
      CAST(loans AS DOUBLE) / NULLIF(SUM(loans) OVER one_feature, 0) AS share,
      training_loans / NULLIF(SUM(training_loans) OVER one_feature, 0) AS training_share
    FROM {{ bin_totals }}
    WHERE model IN ('pd', 'score') {% if portfolio_only %} AND segment IS NULL {% endif %}
    WINDOW one_feature AS (PARTITION BY as_of, segment, value, feature_number)
  ),
  bin_psi AS (
    SELECT *,
      CASE WHEN share + training_share = 0 THEN 0 WHEN share + training_share > 0 THEN
        ({{ smoothed(current, training) }} - {{ smoothed(training, current) }}) * LN({{ smoothed(current, training) }} / {{ smoothed(training, current) }})
      END AS psi
    FROM bin_shares
  )
{%- endmacro %}
