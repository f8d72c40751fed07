{# No row means that the ids strictly increase. The window streams, so this needs neither a sort nor a hash table. #}
SELECT 1
FROM (SELECT {{ id }} <= LAG({{ id }}) OVER () AS is_unordered FROM {{ loans }} WHERE {{ id }} IS NOT NULL)
WHERE is_unordered
LIMIT 1
