SELECT COUNT(*) FROM {{ source }}
