{# The one pass over the scored loans. Each grouping set gives one table: by PD, by vintage, and by each segment. #}

{% set is_valid_rate %}creditsql_interest_rate BETWEEN {{ rate_limit.low }} AND {{ rate_limit.high }}{% endset %}
WITH scored AS (
  SELECT *,
    creditsql_held_out AS held_out,
    creditsql_outcome AS defaulted,
    CASE WHEN pd IS NOT NULL THEN creditsql_weight END AS weight,
    CASE
      WHEN creditsql_outcome = -1 THEN 1
      WHEN NOT COALESCE(creditsql_weight >= 0 AND creditsql_weight < {{ INFINITY }}, FALSE) THEN 2
      WHEN pd < 0 OR pd > 1 THEN 3
      {% if has_el %} WHEN lgd < 0 OR lgd > 1 THEN 4 {% endif %}
      {% if has_interest %} WHEN NOT ({{ is_valid_rate }}) THEN 5 {% endif %}
      ELSE 0
    END AS violation,
    {% if grid_steps %}
      {# Too many distinct PDs to fetch: those within one step of log-odds share a cell, unless the cut-off separates them. #}
      {% set bounded %}LEAST(GREATEST(pd, {{ 1e-15 }}), {{ 0.999999999999999 }}){% endset %}
      CASE WHEN pd IS NOT NULL THEN
        FLOOR(LN({{ bounded }} / (1 - {{ bounded }})) * {{ grid_steps }})
        {% if cutoff_pd %} + CASE WHEN pd > {{ cutoff_pd }} THEN {{ 0.5 }} ELSE 0 END {% endif %}
      END AS cell,
      FLOOR(score) AS cell_score
    {% else %} pd AS cell, score AS cell_score
    {% endif %}
    {% if has_date %}
      , CAST(EXTRACT(YEAR FROM creditsql_date) * 12 + EXTRACT(MONTH FROM creditsql_date) - 1 AS INT) AS vintage
    {% endif %}
    {% if has_realised_loss %}
      {# An unfinished workout counts at the model's LGD: leaving it out would understate the loss. #}
      , CASE
          WHEN creditsql_outcome = 0 THEN 0
          WHEN creditsql_recovered IS NULL OR creditsql_at_default IS NULL THEN COALESCE(creditsql_at_default, ead) * lgd
          ELSE creditsql_at_default - creditsql_recovered
        END AS realised_loss
    {% endif %}
    {% if has_interest %}
      , CASE WHEN {{ is_valid_rate }} THEN creditsql_interest_rate END AS annual_rate
    {% endif %}
    {% if has_term %} , CASE WHEN creditsql_term > 0 THEN creditsql_term END AS term_months {% endif %}
  FROM {{ scores }}
),

{% for definition in schedule.definitions %} {{ definition }}, {% endfor %}

priced AS (
  SELECT *,
    {# Money is compared only on the loans that have every figure. #}
    CASE WHEN {% if has_el %} el {% elif has_ead %} ead {% else %} pd {% endif %} IS NOT NULL
      {% if has_interest %} AND annual_rate IS NOT NULL {% endif %}
      {% if has_term %} AND term_months > 0 {% endif %}
    THEN weight END AS money_weight
    {% if has_interest %}
      , amount * (annual_rate / 12 - {{ funding_rate / 12 }}) * balance_months AS margin
    {% endif %}
  FROM {{ schedule.result }}
)

SELECT
  CASE WHEN GROUPING(cell) = 0 THEN -2
    {% for segment in segments %} WHEN GROUPING({{ segment }}) = 0 THEN {{ loop.index0 }} {% endfor %}
    ELSE -1
  END AS grouping_set,
  held_out, violation, cell, cell_score AS score, rating,
  {% if grid_steps %} MIN(pd) AS lowest_pd, MAX(pd) AS highest_pd, {% endif %}
  {% if has_group %} CAST(creditsql_group AS TEXT) AS {{ "group" | quoted }}, {% endif %}
  {% if has_date %} vintage, MAX(creditsql_date) AS last_date, {% endif %}
  {% if segments %} COALESCE({% for segment in segments %}CAST({{ segment }} AS TEXT), {% endfor %} NULL) AS segment_value, {% endif %}
  {% if has_ead %}
    SUM(money_weight) AS priced_loans,
    SUM(money_weight * amount) AS amount,
    SUM(money_weight * ead) AS ead,
  {% endif %}
  {% if has_el %} SUM(money_weight * el) AS el, {% endif %}
  {% if has_realised_loss %}
    SUM(money_weight * realised_loss) AS realised_loss,
    SUM(CASE WHEN defaulted = 1 AND creditsql_recovered IS NULL THEN money_weight ELSE 0 END) AS unfinished,
  {% endif %}
  {% if has_interest %} SUM(money_weight * ((1 - pd) * margin - el)) AS profit, {% endif %}
  {% if has_interest and has_realised_loss %}
    SUM(money_weight * ((1 - defaulted) * margin - realised_loss)) AS realised_profit,
  {% endif %}
  COUNT(*) AS records,
  SUM(weight) AS loans,
  SUM(weight * defaulted) AS defaults,
  SUM(weight * pd) AS expected_defaults
FROM priced
GROUP BY GROUPING SETS (
  (held_out, violation, cell, cell_score, rating {% if has_group %}, creditsql_group {% endif %})
  {% if has_date %} , (held_out, vintage) {% endif %}
  {% for segment in segments %} , (held_out, {{ segment }}) {% endfor %}
)
