{# The rows of the relation `prepared`, in the order in which their ids first appear in `loans`. #}
WITH numbered_loans AS (SELECT {{ id }} AS loan_id, ROW_NUMBER() OVER () AS row_index FROM loans),
input_order AS (SELECT loan_id, MIN(row_index) AS row_index FROM numbered_loans GROUP BY loan_id)
SELECT prepared.*
FROM {{ prepared }} AS prepared
LEFT JOIN input_order ON input_order.loan_id = prepared.{{ id }}
ORDER BY input_order.row_index
