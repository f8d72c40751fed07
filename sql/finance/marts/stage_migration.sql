{# Each open loan's provision at one date and at the next. Without an id, no loan can be matched across dates.
   Decimals, unlike doubles, sum to the same total in any order. #}
WITH date_pairs AS (
  SELECT LAG(as_of) OVER (ORDER BY as_of) AS from_date, as_of
  FROM {{ ref("portfolio_summary") }}
  WHERE as_of >= (SELECT MIN(as_of) FROM {{ ref("provision_summary") }})
),
{% for side, date_column in [("earlier", "from_date"), ("later", "as_of")] %}
  {{ side | name }} AS (
    SELECT date_pairs.from_date, date_pairs.as_of, loans.{{ id }} AS loan, loans.stage, CAST(loans.ecl AS DECIMAL(18, 4)) AS ecl
    FROM date_pairs
    JOIN {{ ref("loan_scores_history") }} AS loans ON loans.as_of = date_pairs.{{ date_column | name }}
    WHERE date_pairs.from_date IS NOT NULL
      {% if settings.data.closed %} AND loans.closed IS NOT TRUE {% endif %}
      {% if not settings.data.id %} AND FALSE {% endif %}
  ){% if not loop.last %},{% endif %}
{% endfor %}
SELECT
  COALESCE(earlier.from_date, later.from_date) AS from_date,
  COALESCE(earlier.as_of, later.as_of) AS as_of,
  CASE
    WHEN earlier.as_of IS NULL THEN 'new loans'
    WHEN later.as_of IS NULL THEN 'closed loans'
    WHEN earlier.stage <> later.stage THEN 'stage transfers'
    ELSE 'remeasurement'
  END AS movement,
  earlier.stage AS from_stage,
  later.stage AS stage,
  COUNT(*) AS loans,
  COALESCE(SUM(earlier.ecl), 0) AS opening,
  COALESCE(SUM(later.ecl), 0) AS closing,
  COALESCE(SUM(later.ecl), 0) - COALESCE(SUM(earlier.ecl), 0) AS ecl_change
FROM earlier
FULL JOIN later ON later.as_of = earlier.as_of AND later.loan = earlier.loan
GROUP BY 1, 2, 3, 4, 5
