{# Raises an error at a failed range check while the scores stream, so that the checks need no scan of their own. #}
SELECT * EXCLUDE ({{ violation }})
  REPLACE (CASE WHEN {{ violation }} IS NULL THEN {{ column }} ELSE ERROR({{ error_message }}) END AS {{ column }})
FROM {{ scores }} AS scores
