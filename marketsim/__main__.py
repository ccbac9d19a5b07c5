"""`python -m marketsim`."""

from marketsim.cli.app import main

if __name__ == "__main__":
    main()
