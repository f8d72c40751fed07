{% from "macros/shares.sql" import psi_ctes %}
WITH {{ psi_ctes(ref("bin_totals_history"), portfolio_only=true) }}
SELECT as_of, feature, bin_number, bin, loans, share, training_share, psi
FROM bin_psi
ORDER BY as_of, feature_number, bin_number
