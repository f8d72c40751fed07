SELECT {{ id }}, as_of, COUNT(*) AS times
FROM {{ ref("scored_loans") }}
{% if not settings.data.id %} WHERE FALSE {% endif %}
GROUP BY 1, 2
HAVING COUNT(*) > 1 OR {{ id }} IS NULL
