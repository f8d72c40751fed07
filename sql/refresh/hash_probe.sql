{# Hashes constants. An engine's hash function may change between releases, and this result changes with it. #}
SELECT VALUE_HASH(LOAN_HASH({{ 0.1 }}), 'a text of more than twelve bytes'), VALUE_HASH(LOAN_HASH('a'), CAST('2024-01-31' AS DATE))
