-- The performing loans with the largest expected loss, and their reason codes.
SELECT loan_id, score, pd, ead, el, reason_1, reason_2
FROM loan_scores
WHERE NOT in_default AND NOT closed
ORDER BY el DESC, loan_id
LIMIT 20
