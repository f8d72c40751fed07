SELECT
  from_date,
  as_of,
  SUM(opening) AS opening,
  {% for movement in ("new loans", "closed loans", "stage transfers", "remeasurement") %}
    SUM(CASE WHEN movement = {{ movement }} THEN ecl_change ELSE 0 END) AS {{ movement.replace(" ", "_") | name }},
  {% endfor %}
  SUM(closing) AS closing
FROM {{ ref("stage_migration") }}
GROUP BY from_date, as_of
ORDER BY as_of
