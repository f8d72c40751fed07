{# For each column, the aggregates of _ColumnStatistics, which reveal a change of units or meaning. Portable, and one scan. #}
{% from "macros/input_ctes.sql" import input_ctes %}
{% from "macros/values.sql" import flag, join_with_commas, without_nan %}
WITH {{ input_ctes(scope, source) }},
checked_values AS (
  SELECT
  {% for column in columns %}
    {% if not column.is_number %}
      CASE WHEN {{ column.value }} NOT IN ({{ join_with_commas(column.binning.missing_keys if column.binning else scope.markers) }}) THEN {{ column.value }} END
    {% else %} {{ without_nan(column.value) }}
    {% endif %} AS value_{{ loop.index }}
    {% if column.checks_categories %}, CAST({{ column.raw_value }} AS TEXT) AS raw_value_{{ loop.index }} {% endif %}{% if not loop.last %},{% endif %}
  {% endfor %}
  FROM loan_features
  {% if where %} WHERE {{ flag(where) }} {% endif %}
)
SELECT COUNT(*)
{% for column in columns %}
  {% set value %}value_{{ loop.index }}{% endset %}
  , COUNT({{ value }})
  {% if column.is_number and column.profile.range %}
    {# A ratio is infinite wherever its divisor is 0, in training too. #}
    {% set is_regular_value %} AND ABS({{ value }}) < {{ INFINITY }} {% if column.special_values %} AND {{ value }} NOT IN ({{ join_with_commas(column.special_values) }}){% endif %}{% endset %}
    {% set low, high = column.profile.range %}
    {% set lower_bound, upper_bound = column.median_bounds %}
    , COUNT(CASE WHEN {{ value }} = 0 THEN 1 END)
    , COUNT(CASE WHEN ({{ value }} < {{ low }} OR {{ value }} > {{ high }}) {{ is_regular_value }} THEN 1 END)
    , COUNT(CASE WHEN ABS({{ value }}) > {{ column.outlier_threshold }} {{ is_regular_value }} THEN 1 END)
    , COUNT(CASE WHEN ABS({{ value }}) < {{ lower_bound }} AND {{ value }} <> 0 {{ is_regular_value }} THEN 1 END)
    , COUNT(CASE WHEN ABS({{ value }}) > {{ upper_bound }} {{ is_regular_value }} THEN 1 END)
    , MIN({{ value }}), MAX({{ value }})
  {% elif column.checks_categories %}
    {% set unseen %}CASE WHEN {{ value }} NOT IN ({{ join_with_commas(column.category_keys) }}) THEN raw_value_{{ loop.index }} END{% endset %}
    , 0, COUNT({{ unseen }}), 0, 0, 0, MIN({{ unseen }}), NULL
  {% else %}
    , 0, 0, 0, 0, 0, NULL, NULL
  {% endif %}
{% endfor %}
FROM checked_values
