{# The first repeated key, after its row count. The first of `keys` is the id. #}
{% from "macros/values.sql" import join_with_commas %}
SELECT COUNT(*), {{ join_with_commas(keys) }}
FROM {{ loans }}
WHERE {{ keys[0] }} IS NOT NULL
GROUP BY {{ join_with_commas(keys) }}
HAVING COUNT(*) > 1
ORDER BY 2
LIMIT 1
