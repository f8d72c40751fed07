-- The ten segments with the highest expected loss per unit of exposure, at the latest date.
SELECT segment, value, loans, ead, el, el / ead AS el_of_exposure, pd_by_exposure
FROM segment_summary
WHERE as_of = (SELECT MAX(as_of) FROM portfolio_summary) AND ead > 0
ORDER BY el_of_exposure DESC
LIMIT 10
