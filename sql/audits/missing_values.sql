SELECT as_of, feature, missing, training_missing
FROM {{ ref("group_psi") }}
WHERE segment IS NULL AND missing - COALESCE(training_missing, 0) > {{ audit_settings.max_missing_rise }}
