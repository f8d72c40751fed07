-- Expected loss at each month end, and its change from the month before.
SELECT as_of, loans, ead, el, el - LAG(el) OVER (ORDER BY as_of) AS change, el_defaulted, horizon
FROM portfolio_summary
ORDER BY as_of
