"""`python -m pixelmill`."""

from pixelmill.cli import main

raise SystemExit(main())
