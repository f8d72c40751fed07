{% from "macros/totals.sql" import is_unscored %}
SELECT {{ id }}, as_of, pd, lgd, ead FROM {{ ref("scored_loans") }} WHERE {{ is_unscored(settings) }}
