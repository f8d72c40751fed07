SELECT {{ id }}, as_of, stage_reason, pd_lifetime, lgd, ead FROM {{ ref("scored_loans") }} WHERE ecl IS NULL
