{# A bounded sample of the training loans for scikit-learn, in an order that is independent of their storage. #}
{% from "datasets/training_rows.sql" import define_target_ctes %}
{% from "macros/bins.sql" import assign_bin %}
{% from "macros/values.sql" import number, without_nan %}
WITH {{ define_target_ctes(query, target) }}
SELECT
  sample_hash, target_value, target_weight
  {% for feature, binning in features %}
    , {% if binning %} {{ assign_bin(feature, binning, range(binning.size), native) }} {% else %} {{ without_nan(feature) }} {% endif %}
    AS feature_{{ loop.index0 }}
  {% endfor %}
  {% for rule in fill_rules %} , {{ number(rule) }} AS fill_{{ loop.index0 }} {% endfor %}
FROM fitted_loans
WHERE NOT held_out {% if hash_threshold %} AND sample_hash < {{ hash_threshold }} {% endif %}
ORDER BY 1 {% for position in range(2, 4 + features | length + fill_rules | length) %}, {{ position }}{% endfor %}
