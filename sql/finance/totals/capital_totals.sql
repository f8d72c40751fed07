{% from "finance/summaries.sql" import loan_sums %}
SELECT
  as_of,
  creditsql_asset_class AS asset_class,
  COUNT(*) AS loans,
  SUM(creditsql_owed_today) AS exposure,
  SUM(creditsql_owed_today + 0 * rwa) AS covered_exposure,
  SUM(rwa) AS rwa,
  SUM(rwa) * {{ settings.capital.ratio }} AS capital,
  {{ loan_sums(summed_columns, settings) }}
  COUNT(*) - COUNT(rwa) AS unscored_loans,
  CAST({{ settings.capital.basis }} AS TEXT) AS rwa_basis
FROM {{ ref("scored_loans") }}
{% if settings.data.closed %} WHERE NOT closed {% endif %}
GROUP BY 1, 2
