{# The number of the first row in which `column` holds `value`. #}
SELECT MIN(row_number) FROM (SELECT ROW_NUMBER() OVER () AS row_number, CAST({{ column }} AS TEXT) AS cell FROM {{ source }})
WHERE cell = {{ value }}
