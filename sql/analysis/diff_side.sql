{# One model's results for each loan, in the columns that `diff.sql` compares. #}
SELECT loan, pd, rating, ead, el, CAST({% if has_decision %} decision {% else %} NULL {% endif %} AS TEXT) AS decision
FROM {{ scores }}
