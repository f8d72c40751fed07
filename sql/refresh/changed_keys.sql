{# A key whose spellings differ only in spaces, leading zeros or a zero fraction, and never occur at the same date.
   The first filter on `spellings` saves the aggregation where every key is already in its shortest form. #}
{% from "macros/values.sql" import join_with_commas %}
WITH unspaced AS (
  SELECT as_of, CAST({{ column }} AS TEXT) AS spelling, REPLACE(CAST({{ column }} AS TEXT), ' ', '') AS compact
  FROM {{ source }}
  WHERE as_of IN ({{ join_with_commas(dates) }}) {% if segment %} AND segment = {{ segment }} {% endif %}
),
spellings AS (
  SELECT as_of, spelling,
    CASE
      WHEN MATCHES_PATTERN(compact, '^[0-9]+([.]0+)?$') THEN REGEXP_REPLACE(WITHOUT_ZERO_FRACTION(compact), '^0+', '')
      ELSE REPLACE(compact, '.0', '')
    END AS shortest
  FROM unspaced
)
SELECT MIN(spelling) AS first_spelling, MAX(spelling) AS second_spelling, MIN(as_of) AS first_date, MAX(as_of) AS last_date
FROM spellings
WHERE shortest IN (SELECT shortest FROM spellings WHERE shortest <> spelling)
GROUP BY shortest
HAVING MIN(spelling) <> MAX(spelling) AND COUNT(*) = COUNT(DISTINCT as_of)
ORDER BY 1
LIMIT 1
