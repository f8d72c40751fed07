SELECT as_of, scenario, weight, z, lgd_multiplier, lgd_shift, ecl, ecl / NULLIF(exposure, 0) AS coverage, weight * ecl AS weighted_ecl
FROM {{ ref("scenario_totals_history") }}
ORDER BY as_of, ecl, scenario
