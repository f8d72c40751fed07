{# The final SELECT of a back-test, over its CTE `outcomes`. #}
{% macro select_default_rates() -%}
  SELECT
    as_of,
    rating,
    CAST(loans AS BIGINT) AS loans,
    CAST(defaults AS BIGINT) AS defaults,
    pd_sum / loans AS pd,
    CAST(defaults AS DOUBLE) / loans AS default_rate
  FROM outcomes
  ORDER BY as_of, rating
{%- endmacro %}
