{# The loans that the refits share. A borrower's loans have one hash, so they stay together. #}
SELECT * FROM {{ loans }} {% if hash_threshold %} WHERE creditsql_split_hash < {{ hash_threshold }} {% endif %}
