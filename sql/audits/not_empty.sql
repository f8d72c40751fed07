SELECT COUNT(*) AS loans FROM {{ ref("scored_loans") }} HAVING COUNT(*) = 0
