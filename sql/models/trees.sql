{# A random forest or gradient-boosted trees. `creditsql/models/trees/sql.py` formats the CASE of each tree. #}
{% from "macros/bins.sql" import assign_bin %}
{% from "macros/values.sql" import bounded_probability, join_with_plus %}

{% macro numeric_input(value, missing_value) -%}
  CASE WHEN NOT IS_NOT_A_NUMBER({{ value }}) THEN {{ value }} ELSE {{ missing_value }} END
{%- endmacro %}

{% macro binned_input(value, binning, bin_values, native) -%}
  {{ assign_bin(value, binning, bin_values, native) }}
{%- endmacro %}

{% macro leaf_total(column_groups, leaf_scale) -%}
  CAST(
    {% for columns in column_groups %} ({{ join_with_plus(columns) }}){% if not loop.last %} + {% endif %}{% endfor %}
  AS DOUBLE) / {{ leaf_scale }}
{%- endmacro %}

{% macro forest_pd(total, tree_count) -%}
  {{ total }} / {{ tree_count }}
{%- endmacro %}

{% macro boosting_pd(total, intercept) -%}
  {{ bounded_probability(join_with_plus([intercept, total])) }}
{%- endmacro %}
