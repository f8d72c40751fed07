{# Scores every loan, and returns one number, so that the query can be timed. #}
SELECT SUM(pd) FROM {{ scores }}
