{# The row counts before and after the `prepare` model. #}
SELECT (SELECT COUNT(*) FROM loans) AS given, (SELECT COUNT(*) FROM {{ prepared }}) AS prepared
