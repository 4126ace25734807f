"""Removes quoted API errors from rows that were written while `store_text` was on."""

from riffd.surreal.database import Database
from riffd.transcript.quotes import PLACEHOLDER, QUOTATION

# Importing skips the event that makes the repair table append-only.
_REMOVE = f"""
    OPTION IMPORT;
    UPDATE issue SET message = string::replace(message, /{QUOTATION.pattern}/, $placeholder)
        WHERE message = /{QUOTATION.pattern}/ AND session.origin = $origin RETURN NONE;
    UPDATE repair SET operations = operations.map(|$each| $each + {{
        reason: string::replace($each.reason, /{QUOTATION.pattern}/, "{PLACEHOLDER}")
    }}) WHERE origin = $origin AND array::join(operations.reason, "") = /{QUOTATION.pattern}/ RETURN NONE"""


async def remove_stored_quotes(database: Database, origin: str) -> None:
    """Remove the quotations from one data folder's existing rows, which switching the setting does not rebuild."""
    await database.write(_REMOVE, origin=origin, placeholder=PLACEHOLDER)
