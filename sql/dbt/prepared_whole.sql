{# Audit: the `prepare` model returns as many rows as it reads. #}
SELECT given, prepared FROM {{ row_counts }} AS counts WHERE given <> prepared
