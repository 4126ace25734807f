"""Keeps quoted API errors out of the tables when `store_text` is off.

An issue's message is riffd's own wording, except that it may quote an API error between typographic quotation marks.
Such an error can repeat part of the conversation.
"""

import re

from riffd.store.database import Database

# The match is greedy because the error may contain quotation marks of its own.
_QUOTATION = re.compile("“.*”")
_PLACEHOLDER = "(not stored)"

# Importing skips the event that makes the repair table append-only.
_REMOVE = f"""
    OPTION IMPORT;
    UPDATE issue SET message = string::replace(message, /{_QUOTATION.pattern}/, $placeholder)
        WHERE message = /{_QUOTATION.pattern}/ AND session.origin = $origin RETURN NONE;
    UPDATE repair SET operations = operations.map(|$each| $each + {{
        reason: string::replace($each.reason, /{_QUOTATION.pattern}/, "{_PLACEHOLDER}")
    }}) WHERE origin = $origin AND array::join(operations.reason, "") = /{_QUOTATION.pattern}/ RETURN NONE"""


def without_quotes(message: str) -> str:
    return _QUOTATION.sub(_PLACEHOLDER, message)


async def remove_stored_quotes(database: Database, origin: str) -> None:
    """Remove the quotations from one data folder's existing rows, which switching the setting does not rebuild."""
    await database.write(_REMOVE, origin=origin, placeholder=_PLACEHOLDER)
