SELECT as_of, segment, value, feature, psi, loans, missing, training_missing, unseen
FROM {{ ref("group_psi_history") }}
WHERE segment IS NOT NULL
