"""`python -m rlfast` is the `rlfast` command."""

from rlfast.cli import main

main()
