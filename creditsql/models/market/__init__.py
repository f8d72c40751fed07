"""PDs implied by equity prices, credit spreads or bond prices."""
