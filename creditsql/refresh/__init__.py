"""The refresh: score the portfolio, audit the result, and publish it atomically."""
