SELECT id, ead FROM {{ ref('loan_scores') }} WHERE ead > 1000000
