{# The weight of evidence of each feature, for each loan. #}
{% from "macros/input_ctes.sql" import input_ctes %}
{% from "macros/bins.sql" import assign_bin %}
WITH {{ input_ctes(scope, source) }}
SELECT
  {% for feature, binning, woe in features %}
    {{ assign_bin(feature, binning, woe) }} AS woe_{{ loop.index0 }}{% if not loop.last %},{% endif %}
  {% endfor %}
FROM loan_features
