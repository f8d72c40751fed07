SELECT COUNT(*) {% for name in names %} , COUNT(*) - COUNT({{ name | quoted }}) {% endfor %} FROM {{ scores }}
