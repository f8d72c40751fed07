{# One model's PDs, for a bounded sample of the held-out loans. #}
SELECT pd, creditsql_outcome, creditsql_weight
FROM {{ scores }}
{% if hash_threshold %} WHERE creditsql_sample_hash < {{ hash_threshold }} {% endif %}
ORDER BY creditsql_row
