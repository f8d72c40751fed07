{# `missing` and `unseen` are shares of the group's loans. `unseen` is the excess over the share of rare categories in training. #}
{% from "macros/shares.sql" import psi_ctes %}
WITH {{ psi_ctes(ref("bin_totals")) }}
SELECT
  as_of, segment, value, feature_number, feature,
  CAST(SUM(loans) AS BIGINT) AS loans,
  SUM(psi) AS psi,
  SUM(CASE WHEN bin_kind = 'missing' THEN share ELSE 0 END) AS missing,
  SUM(CASE WHEN bin_kind = 'missing' THEN training_share ELSE 0 END) AS training_missing,
  SUM(CASE WHEN bin_kind = 'unseen' THEN GREATEST(share - COALESCE(training_share, 0), 0) ELSE 0 END) AS unseen
FROM bin_psi
GROUP BY as_of, segment, value, feature_number, feature
