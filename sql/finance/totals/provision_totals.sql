{% from "finance/summaries.sql" import loan_sums %}
SELECT
  as_of,
  stage,
  stage_reason,
  COUNT(*) AS loans,
  SUM(creditsql_owed_today) AS exposure,
  SUM(creditsql_owed_today + 0 * ecl) AS covered_exposure,
  SUM(ecl) AS ecl,
  {{ loan_sums(summed_columns, settings) }}
  COUNT(*) - COUNT(ecl) AS unscored_loans,
  CAST({{ "CECL" if settings.provision.standard == "cecl" else "IFRS 9" }} AS TEXT) AS standard
FROM {{ ref("scored_loans") }}
{% if settings.data.closed %} WHERE NOT closed {% endif %}
GROUP BY 1, 2, 3
