{# Over the loans that have a provision, so that the weighted totals add up to it. #}
WITH sums AS (
  SELECT as_of, SUM(creditsql_owed_today) AS exposure
    {% for name in settings.scenarios %} , SUM({{ ("ecl_" ~ name) | name }}) AS {{ ("ecl_" ~ name) | name }} {% endfor %}
  FROM {{ ref("scored_loans") }}
  WHERE ecl IS NOT NULL
  GROUP BY 1
)
{% for name, scenario in settings.scenarios.items() %}
  SELECT as_of, CAST({{ name }} AS TEXT) AS scenario, {{ scenario.weight }} AS weight, {{ scenario.z }} AS z,
    {{ scenario.lgd_multiplier }} AS lgd_multiplier, {{ scenario.lgd_shift }} AS lgd_shift,
    exposure, {{ ("ecl_" ~ name) | name }} AS ecl
  FROM sums
  {% if not loop.last %} UNION ALL {% endif %}
{% endfor %}
