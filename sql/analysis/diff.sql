{# The same loans under two models. #}
SELECT
  old_scores.rating AS old_rating,
  new_scores.rating AS new_rating,
  old_scores.decision AS old_decision,
  new_scores.decision AS new_decision,
  COUNT(*) AS loans,
  COUNT(old_scores.pd) AS old_rated,
  COUNT(new_scores.pd) AS new_rated,
  SUM(old_scores.pd) AS old_pd,
  SUM(new_scores.pd) AS new_pd,
  SUM(old_scores.ead) AS old_ead,
  SUM(new_scores.ead) AS new_ead,
  SUM(old_scores.el) AS old_el,
  SUM(new_scores.el) AS new_el
FROM {{ old }} AS old_scores
JOIN {{ new }} AS new_scores ON new_scores.loan = old_scores.loan
GROUP BY 1, 2, 3, 4
