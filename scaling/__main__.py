"""`python -m scaling FILE --out DIR` is the command `tnreupload study`."""

from tnreupload.cli.studies import study as main

__all__ = ["main"]

if __name__ == "__main__":
    main()
