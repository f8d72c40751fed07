{# The earliest instant in `column` that is not midnight in UTC, which is the session's time zone. #}
SELECT CAST(CAST(MIN({{ column }}) AS TIMESTAMP) AS TEXT) FROM {{ source }}
WHERE CAST({{ column }} AS TIMESTAMP) <> CAST(CAST({{ column }} AS DATE) AS TIMESTAMP)
