{# The notations of each column's values, with a count and an example of each. A row is a ValuePattern. #}
{% import "readers/parsers.sql" as parsers %}
{% from "macros/values.sql" import join_with_commas %}
WITH cells AS (
  SELECT
    UNNEST(RANGE({{ columns | length }})) AS column_index,
    UNNEST([{% for column in columns %}CAST({{ column }} AS TEXT){% if not loop.last %}, {% endif %}{% endfor %}]) AS cell
  FROM (SELECT * FROM {{ source }} {% if row_limit %} LIMIT {{ row_limit }} {% endif %})
),
plain_values AS (
  SELECT *,
    CASE
      WHEN TRIM(cell) = '' THEN 'blank'
      WHEN {{ parsers.is_missing("cell" | name, missing_pattern) }} THEN 'marker'
      WHEN REGEXP_FULL_MATCH(cell, {{ parsers.ISO_DATE }}) AND TRY_CAST(cell AS DATE) IS NOT NULL THEN 'iso'
      {% if date_indexes %} WHEN column_index IN ({{ join_with_commas(date_indexes) }}) THEN NULL {% endif %}
      WHEN REGEXP_FULL_MATCH(cell, {{ parsers.INTEGER }}) THEN 'integer'
      WHEN REGEXP_FULL_MATCH(cell, {{ parsers.POINT_ZERO }}) THEN 'point_zero'
      WHEN REGEXP_FULL_MATCH(cell, ' *[-+]?[1-9]\d{0,2}\.\d{3} *') THEN 'either_mark'
      WHEN REGEXP_FULL_MATCH(cell, {{ parsers.PLAIN_NUMBER ~ "|" ~ parsers.INFINITE }}) THEN CASE WHEN CONTAINS(cell, '.') THEN 'point' ELSE 'unmarked' END
      WHEN LOWER(TRIM(cell)) IN ('true', 'false') THEN 'boolean'
      WHEN LOWER(TRIM(cell)) IN ('yes', 'no', 'y', 'n', 't', 'f') THEN 'yes_no'
      WHEN NOT REGEXP_MATCHES(cell, '\d|\p{Sc}') THEN 'text'
    END AS plain_notation
  FROM cells
  WHERE cell IS NOT NULL
),
normalized_values AS (
  SELECT *,
    CASE WHEN plain_notation IS NULL {% if date_indexes %} AND column_index NOT IN ({{ join_with_commas(date_indexes) }}) {% endif %} THEN {{ parsers.extract_digits("cell" | name) }} END AS digits,
    CASE WHEN plain_notation IS NULL THEN {{ parsers.normalize_date("cell" | name) }} END AS date_text
  FROM plain_values
),
parsed_values AS (
  SELECT *,
    REGEXP_FULL_MATCH(digits, {{ parsers.DIGITS["."] }}) AS matches_point,
    REGEXP_FULL_MATCH(digits, {{ parsers.DIGITS[","] }}) AS matches_comma,
    {{ parsers.parse_formatted_date("date_text" | name, true, (99, 99)) }} AS day_first,
    {{ parsers.parse_formatted_date("date_text" | name, false, (99, 99)) }} AS month_first
  FROM normalized_values
),
classified_values AS (
  SELECT *,
    CASE
      WHEN plain_notation IS NOT NULL THEN plain_notation
      WHEN matches_point AND matches_comma AND NOT REGEXP_MATCHES(digits, '[.,]') THEN 'unmarked'
      {# A rate is not in the thousands of per cent, and dollars and pounds have no third decimal. #}
      WHEN matches_point AND matches_comma AND CONTAINS(cell, '%') THEN CASE WHEN CONTAINS(cell, '.') THEN 'point' ELSE 'comma' END
      WHEN matches_point AND matches_comma AND REGEXP_MATCHES(cell, '[$£].*,') THEN 'point'
      WHEN matches_point AND matches_comma THEN 'either_mark'
      WHEN matches_point THEN 'point'
      WHEN matches_comma THEN 'comma'
      WHEN REGEXP_FULL_MATCH(cell, {{ parsers.ACCOUNTING_ZERO }}) THEN 'unmarked'
      WHEN day_first IS NULL AND month_first IS NULL THEN 'text'
      WHEN NOT REGEXP_MATCHES(date_text, '^\d\d?-\d\d?-') THEN 'date'
      WHEN REGEXP_MATCHES(cell, '^ *\d\d-\d\d-\d\d\b') THEN 'either_order' {# its year may even come first #}
      WHEN day_first IS NULL THEN 'month_first'
      WHEN month_first IS NULL OR REGEXP_MATCHES(cell, '^ *\d+\.') THEN 'day_first'
      WHEN day_first = month_first THEN 'date'
      ELSE 'either_order'
    END AS notation
  FROM parsed_values
)
SELECT
  column_index,
  notation,
  plain_notation IS NULL AS is_formatted,
  COALESCE(REGEXP_FULL_MATCH(digits, '0\d+|0\d\.\d\d?|\d{19,}') AND digits = TRIM(cell), FALSE) AS is_code,
  CONTAINS(cell, '%') AS has_percent,
  NOT REGEXP_MATCHES(cell, '[1-9]') AS is_zero,
  TRIM(cell) IN ('0', '1', '0.0', '1.0') AS is_zero_or_one,
  COALESCE({{ parsers.has_two_digit_year("date_text" | name) }} AND TRY_CAST(RIGHT(date_text, 2) AS INT) BETWEEN {{ ambiguous_years[0] + 1 }} AND {{ ambiguous_years[1] }}, FALSE) AS has_ambiguous_year,
  CASE WHEN digits <> '' THEN REGEXP_EXTRACT(cell, {{ parsers.CURRENCY }}) ELSE '' END AS currency,
  CASE WHEN notation = 'text' AND REGEXP_MATCHES(cell, {{ parsers.QUANTITY }}) THEN LOWER(REGEXP_REPLACE(cell, {{ parsers.QUANTITY }}, '\1\2')) ELSE '' END AS unit,
  COUNT(*) AS value_count,
  APPROX_COUNT_DISTINCT(cell) AS distinct_count,
  MIN(cell) AS example,
  {# It is used only for percentages, so any mark is a decimal mark. #}
  EXP(AVG(LN(NULLIF(TRY_CAST(REPLACE(digits, ',', '.') AS DOUBLE), 0)))) AS geometric_mean
FROM classified_values
GROUP BY ALL
ORDER BY ALL
