"""`python -m coterie`."""

from coterie.cli.main import main

main()
