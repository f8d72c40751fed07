SELECT {{ id }}, as_of, creditsql_asset_class AS asset_class, pd_12m, lgd, ead FROM {{ ref("scored_loans") }} WHERE rwa IS NULL
