{# Each loan's prebin indexes, packed 4 to a column to reduce the data transferred to Python. #}
{% from "datasets/training_rows.sql" import define_target_ctes %}
{% from "macros/bins.sql" import assign_bin %}
WITH {{ define_target_ctes(query, target) }}
SELECT
  target_value,
  target_weight,
  CAST(CASE WHEN held_out THEN -1 ELSE sample_hash END AS INT) AS training_hash
  {% for packed_features in features | batch(4) %}
    , CAST(
      {% for feature, binning in packed_features %}
        {% set multiplier = 256 ** loop.index0 %}
        {% set offset = 128 * multiplier if loop.index == 4 else 0 %} {# keeps the top byte within a signed INT #}
        {{ assign_bin(feature, binning, range(-offset, 256 * multiplier - offset, multiplier), native) }}{% if not loop.last %} + {% endif %}
      {% endfor %}
    AS INT) AS bins_{{ loop.index0 }}
  {% endfor %}
FROM fitted_loans
