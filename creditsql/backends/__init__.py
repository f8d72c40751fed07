"""One subpackage for each row of `creditsql.config.backends`, and the interfaces that they implement."""
