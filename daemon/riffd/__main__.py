"""The entry point of the `riffd` command."""

import os
import sys

_NOT_ON_WINDOWS = (
    "riffd: Windows is not supported, since a safe repair needs Unix file locks and renames. "
    "Run riffd and your agent together inside WSL: https://learn.microsoft.com/windows/wsl/install"
)


def main() -> None:
    if sys.platform == "win32":  # Before anything imports `fcntl`.
        print(_NOT_ON_WINDOWS, file=sys.stderr)
        sys.exit(2)
    # An agent is waiting for the hook, and importing the command line takes several times as long as answering.
    if sys.argv[1:] == ["hook"] and not os.isatty(0):
        from riffd import hook

        hook.main()
    else:
        from riffd.cli.main import run

        run()


if __name__ == "__main__":
    main()
