{# The first violation of a range check, if any. #}
SELECT violation_index, violation_value FROM {{ scores }} WHERE violation_index IS NOT NULL LIMIT 1
