{# Bins that had no training loans, and were used. An imported scorecard may have no counts at all. #}
SELECT as_of, model, feature, bin, loans
FROM bin_totals
WHERE segment IS NULL AND model <> 'score' AND training_loans = 0 AND loans > 0
  AND (model <> 'pd' OR bin_kind <> 'ordinary' OR EXISTS (SELECT 1 FROM bin_totals WHERE model = 'pd' AND training_loans > 0))
ORDER BY as_of, model, feature_number, bin_number
