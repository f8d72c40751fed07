{# A value has one form at every date, however it was stored: no outer spaces, and 10 for 10.0. #}
{% from "macros/totals.sql" import summary_columns %}
{% set value %}
  CASE
    WHEN MATCHES_PATTERN(TRIM(value), '^-?[0-9]+[.]0+$') THEN WITHOUT_ZERO_FRACTION(TRIM(value))
    ELSE NULLIF(TRIM(value), '')
  END
{% endset %}
SELECT as_of, segment, {{ value }} AS value, {{ summary_columns() }}
FROM {{ ref("segment_totals_history") }}
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3
