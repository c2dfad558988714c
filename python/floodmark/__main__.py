"""`python -m stormlog`."""

from floodmark._commands.stormlog import main

if __name__ == "__main__":
    raise SystemExit(main())
