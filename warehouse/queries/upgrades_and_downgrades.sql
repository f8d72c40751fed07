-- How many loans changed rating in each month. Rating 1 is the safest.
SELECT
  as_of,
  SUM(CASE WHEN rating < from_rating THEN loans ELSE 0 END) AS upgraded,
  SUM(CASE WHEN rating = from_rating THEN loans ELSE 0 END) AS unchanged,
  SUM(CASE WHEN rating > from_rating THEN loans ELSE 0 END) AS downgraded,
  SUM(new_defaults) AS new_defaults
FROM rating_migration
GROUP BY as_of
ORDER BY as_of
