{# The target, weight and `features` of the loans outside the holdout whose sample hash is under the threshold. #}
{% from "datasets/training_rows.sql" import define_target_ctes %}
WITH {{ define_target_ctes(query, target) }}
SELECT target_value, target_weight {% for feature in features %}, {{ feature }} AS feature_{{ loop.index0 }} {% endfor %}
FROM fitted_loans
WHERE NOT held_out {% if hash_threshold %} AND sample_hash < {{ hash_threshold }} {% endif %}
