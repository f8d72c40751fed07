{# Below 100 loans, sampling noise alone gives a high PSI. #}
SELECT as_of, feature, psi FROM {{ ref("group_psi") }} WHERE segment IS NULL AND loans >= 100 AND psi > {{ audit_settings.max_psi }}
