"""The entry point of `python -m creditsql`."""

from creditsql.cli import main

main()
