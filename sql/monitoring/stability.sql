SELECT as_of, feature, psi, loans, missing, training_missing, unseen
FROM {{ ref("group_psi_history") }}
WHERE segment IS NULL
ORDER BY as_of, feature_number
