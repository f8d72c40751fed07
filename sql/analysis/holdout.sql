{# The held-out loans, numbered so that several models' scores can be paired. #}
SELECT *, ROW_NUMBER() OVER () AS creditsql_row FROM {{ loans }} WHERE creditsql_held_out AND creditsql_weight > 0
