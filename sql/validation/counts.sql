{# Loans and defaults on each side of the split, without scoring them. #}
SELECT creditsql_held_out, SUM(creditsql_weight), SUM(creditsql_weight * creditsql_outcome)
FROM {{ loans }}
GROUP BY creditsql_held_out
