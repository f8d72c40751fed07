SELECT as_of, feature, unseen FROM {{ ref("group_psi") }} WHERE segment IS NULL AND unseen > {{ audit_settings.max_unseen }}
