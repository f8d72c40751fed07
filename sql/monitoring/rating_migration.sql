{# The loans that are in the portfolio at one date and at the next. Without an id, no loan can be matched across dates. #}
WITH date_pairs AS (
  SELECT LAG(as_of) OVER (ORDER BY as_of) AS from_date, as_of FROM {{ ref("portfolio_summary") }}
)
SELECT
  date_pairs.from_date,
  date_pairs.as_of,
  earlier.rating AS from_rating,
  later.rating,
  COUNT(*) AS loans,
  SUM(later.ead) AS ead,
  {% if settings.data.in_default %} COUNT(CASE WHEN later.in_default AND NOT earlier.in_default THEN 1 END)
  {% else %} CAST(NULL AS BIGINT)
  {% endif %} AS new_defaults
FROM date_pairs
JOIN {{ ref("loan_scores_history") }} AS later ON later.as_of = date_pairs.as_of
JOIN {{ ref("loan_scores_history") }} AS earlier ON earlier.as_of = date_pairs.from_date AND earlier.{{ id }} = later.{{ id }}
{% if not settings.data.id %} WHERE FALSE {% endif %}
GROUP BY 1, 2, 3, 4
