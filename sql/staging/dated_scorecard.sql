SELECT
  dates.as_of,
  {% if scorecard_rows %}
    CAST(position AS INT) AS position, feature, bin, points, loans, defaults, CAST(woe AS DOUBLE) AS woe
  {% else %}
    0 AS position, '' AS feature, '' AS bin, 0 AS points, 0 AS loans, 0 AS defaults, {{ 0.0 }} AS woe
  {% endif %}
FROM (SELECT DISTINCT as_of FROM {{ ref("score_totals") }}) AS dates
{% if scorecard_rows %} CROSS JOIN {{ scorecard_rows }} {% else %} WHERE FALSE {% endif %}
