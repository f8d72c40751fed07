SELECT DISTINCT CAST(EXTRACT(YEAR FROM creditsql_date) * 12 + EXTRACT(MONTH FROM creditsql_date) - 1 AS INT)
FROM {{ loans }}
WHERE creditsql_date IS NOT NULL
