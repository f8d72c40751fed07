{# For each date: the loan count, and a sum of hashes for each column. The run log stores these sums, so a change to
   the hashed values makes a refresh rescore published dates.
   A loan is identified by `id_columns`. Without them it is identified by its row number if `has_dates`, which is the
   only case in which row order matters, and otherwise by all of its values.
   A number is hashed as a double. With `adds_exact_hashes`, a second sum for each column covers the rows whose value or
   id is too long for one. It is NULL if there is no such row. #}
{% from "schema/casts.sql" import cast_to %}
{% from "schema/exact.sql" import exceeds_double %}
{% set numeric_id = id_columns[0][0] if id_columns | length == 1 and is_numeric(id_columns[0][1]) else none %}
{# A boolean, or a column of unknown type, is hashed as text. #}
{% macro cast_for_hashing(column, data_type) -%}
  {{ cast_to(column, "text" if data_type in (none, "boolean") else data_type) }}
{%- endmacro %}
{% macro format_digits(column) -%}
  WITHOUT_ZERO_FRACTION(CAST({{ column }} AS TEXT))
{%- endmacro %}
SELECT
  {% if has_dates %} creditsql_as_of {% else %} CAST(NULL AS DATE) {% endif %} AS as_of,
  COUNT(*) AS loans
  {% for column, data_type in columns %}
    , SUM(VALUE_HASH(creditsql_loan, {{ cast_for_hashing(column, data_type) }})) AS hash_{{ loop.index }}
  {% endfor %}
  {% for column, data_type in columns if adds_exact_hashes %}
    , SUM(CASE
      {% if is_numeric(data_type) %}
        WHEN {{ exceeds_double(column) }}
        THEN VALUE_HASH(COALESCE(creditsql_long_loan, creditsql_loan), {{ format_digits(column) }})
      {% endif %}
      WHEN creditsql_long_loan IS NOT NULL THEN VALUE_HASH(creditsql_long_loan, {{ cast_for_hashing(column, data_type) }})
    END) AS exact_hash_{{ loop.index }}
  {% endfor %}
FROM (
  SELECT *,
    {% if adds_exact_hashes and numeric_id %}
      CASE WHEN {{ exceeds_double(numeric_id) }} THEN LOAN_HASH({{ format_digits(numeric_id) }}) END AS creditsql_long_loan,
    {% elif adds_exact_hashes %} CASE WHEN FALSE THEN LOAN_HASH(0) END AS creditsql_long_loan,
    {% endif %}
    LOAN_HASH(
      {% if id_columns | length == 1 %} {{ cast_for_hashing(*id_columns[0]) }}
      {% elif id_columns %} CONCAT_WS('|' {% for column, _ in id_columns %}, CAST({{ column }} AS TEXT) {% endfor %})
      {% elif has_dates %} ROW_NUMBER() OVER ()
      {% else %}
        {# PostgreSQL's functions take at most 100 arguments. #}
        CONCAT_WS('|' {% for column_batch in columns | batch(90) %}
          , CONCAT_WS('|' {% for column, _ in column_batch %}, CAST({{ column }} AS TEXT) {% endfor %})
        {% endfor %}, '')
      {% endif %}
    ) AS creditsql_loan
  FROM {{ source }}
) AS loans
GROUP BY 1
