{# Audit: every loan has a snapshot date. #}
SELECT DISTINCT loans FROM {{ digests }} WHERE as_of IS NULL
