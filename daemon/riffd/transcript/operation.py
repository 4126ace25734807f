"""Apart from `issues`, so that the command line can name it without loading more."""

from typing import TypedDict


class Operation(TypedDict):
    """A fix, as the audit trail shows it. These fields are public."""

    rule: str
    line: int
    reason: str
    action: str
