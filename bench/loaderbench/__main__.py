"""`python -m loaderbench`."""

from loaderbench.cli import main

raise SystemExit(main())
