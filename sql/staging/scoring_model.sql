SELECT as_of, {{ spec.fingerprint }} AS model, {{ spec.to_json() }} AS model_file
FROM {{ ref("score_totals") }}
GROUP BY as_of
