"""The entry point of `python -m bsscli`, equivalent to `bss`."""

from bsscli.cli.main import main

if __name__ == "__main__":
    main()
