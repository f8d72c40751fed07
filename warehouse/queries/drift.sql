-- The population stability index (PSI) of each feature against the training data, at the latest date.
SELECT feature, psi, CASE WHEN psi > 0.25 THEN 'shifted' WHEN psi >= 0.1 THEN 'watch' ELSE 'stable' END AS verdict
FROM stability
WHERE as_of = (SELECT MAX(as_of) FROM portfolio_summary)
ORDER BY psi DESC
