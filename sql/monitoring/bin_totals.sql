{# Loans in each training bin, for the whole portfolio (a NULL segment) and for each segment. An empty bin keeps its row. #}
{% from "macros/bins.sql" import assign_bin %}
{% set bands = monitoring.score_bands %}
{% if training_bins %}
{% macro bin_number(feature) -%}
  {% if feature < monitoring.feature_count %} creditsql_bin_number_{{ feature }}
  {% else %} {{ assign_bin("score" | name, bands, range(bands.size)) }}
  {% endif %}
{%- endmacro %}
{% set keys %} as_of {% for _ in segments %}, creditsql_segment_{{ loop.index }} {% endfor %} {% endset %}
{# Features are counted two at a time, which halves the passes over the loans. #}
WITH counted_pairs AS (
  {% for pair in range(monitoring.monitored_count) | batch(2) %}
    SELECT
      as_of,
      {% for _, column in segments %} {{ column }} AS creditsql_segment_{{ loop.index }}, {% endfor %}
      {{ bin_number(pair[0]) }} AS creditsql_first_bin,
      {{ bin_number(pair[-1]) }} AS creditsql_second_bin,
      {{ pair[0] }} AS first_feature,
      {{ pair[-1] }} AS second_feature,
      COUNT(*) AS loans
    FROM {{ ref("scored_loans") }}
    GROUP BY 1, 2, 3 {% for _ in segments %}, {{ loop.index + 3 }} {% endfor %}
    {% if not loop.last %} UNION ALL {% endif %}
  {% endfor %}
),
counted AS (
  SELECT {{ keys }}, first_feature AS feature_number, creditsql_first_bin AS creditsql_bin, loans FROM counted_pairs
  UNION ALL
  SELECT {{ keys }}, second_feature, creditsql_second_bin, loans FROM counted_pairs WHERE second_feature > first_feature
),
grouped AS (
  {% for name, _ in [(none, none)] + segments %}
    SELECT
      as_of,
      CAST({{ name }} AS TEXT) AS segment,
      CAST({% if name %} creditsql_segment_{{ loop.index0 }} {% else %} NULL {% endif %} AS TEXT) AS value,
      feature_number, creditsql_bin AS stored_bin, SUM(loans) AS loans
    FROM counted
    GROUP BY 1, 2, 3, 4, 5
    {% if not loop.last %} UNION ALL {% endif %}
  {% endfor %}
),
training_bins AS (SELECT * FROM {{ training_bins }}),
bin_loans AS (
  SELECT as_of, segment, value, training_bins.*, loans
  FROM grouped
  JOIN training_bins ON grouped.feature_number = training_bins.feature_number AND grouped.stored_bin = training_bins.stored_bin
  WHERE segment IS NULL OR model IN ('pd', 'score')
  UNION ALL
  SELECT as_of, segment, value, training_bins.*, 0 AS loans
  FROM (SELECT DISTINCT as_of, segment, value FROM grouped) AS loan_groups
  JOIN training_bins ON model IN ('pd', 'score')
)
{% else %}
WITH bin_loans AS (
  SELECT
    as_of, '' AS segment, '' AS value, '' AS model, 0 AS feature_number, '' AS feature, 0 AS bin_number, '' AS bin,
    '' AS bin_kind, 0 AS training_loans, 0 AS loans
  FROM {{ ref("scored_loans") }}
  WHERE FALSE
)
{% endif %}
SELECT
  as_of, segment, value, model, feature_number, feature, bin_number, bin, bin_kind,
  CAST(training_loans AS DOUBLE) AS training_loans,
  CAST(SUM(loans) AS BIGINT) AS loans
FROM bin_loans
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
