{# One side of a stress test: its totals, for the portfolio or for each value of a column. #}
{% set is_open %}{% if settings.data.closed %} NOT closed {% else %} TRUE {% endif %}{% endset %}
SELECT
  {% if is_grouped %} CAST(creditsql_group AS TEXT) {% else %} CAST(NULL AS TEXT) {% endif %} AS value,
  COUNT(*) AS loans,
  AVG(CASE WHEN {{ is_open }} {% if settings.data.in_default %} AND NOT in_default {% endif %} THEN pd END) AS pd
  {% if settings.lgd and settings.ead %} , SUM(ead * lgd) / NULLIF(SUM(ead + 0 * lgd), 0) AS lgd {% endif %}
  {% for name in amounts %} , SUM({{ name | name }}) AS {{ name | name }} {% endfor %}
  {% if settings.provision %}
    {% for stage in (2, 3) %} , COUNT(CASE WHEN stage = {{ stage }} THEN 1 END) AS stage_{{ stage }}_loans {% endfor %}
  {% endif %}
  {% if settings.strategy.has_cutoff %} , COUNT(CASE WHEN decision = 'approve' THEN 1 END) AS approved {% endif %}
  , COUNT(CASE WHEN pd {% for name in amounts %} + {{ name | name }} {% endfor %} IS NULL THEN 1 END) AS unscored_loans
  {% for name in figures %} , COUNT(*) - COUNT({{ name | name }}) AS {{ ("missing_" ~ name) | name }} {% endfor %}
  , COUNT(violation_index) AS invalid_loans
FROM {{ scores }}
GROUP BY 1
