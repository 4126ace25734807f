"""Database authentication: as the configured user, and as a read-only viewer for queries from outside riffd."""

import secrets
from urllib.parse import unquote, urlsplit

from riffd.base.settings import DatabaseSettings
from riffd.surreal import retry
from riffd.surreal.rpc import ConflictError, DatabaseError, QueryError, Transport, UnavailableError

# Only riffd can reach the embedded engine, so its password protects nothing. This is the hash of `viewer` at minimum
# cost, because the default cost takes half the time of a command's query.
_EMBEDDED_VIEWER = "viewer", "PASSHASH '$argon2id$v=19$m=8,t=1,p=1$ZW1iZWRkZWQ$0RYRBZebQt/uMb343pRN0A'"


async def sign_in(transport: Transport, settings: DatabaseSettings) -> None:
    """The user may be defined on the server, the namespace or the database, so each level is tried."""
    parts = urlsplit(settings.url)
    user = settings.username or unquote(parts.username or "")
    password = settings.password or unquote(parts.password or "")
    if not user:
        return
    namespace = {"ns": settings.namespace}
    failure = "it refused the user name or password"
    for level in ({}, namespace, {**namespace, "db": settings.database}):
        try:
            await retry.call(transport, "signin", {**level, "user": user, "pass": password})
            return
        except ConflictError:
            raise
        except QueryError as error:
            if "problem with authentication" not in str(error):  # A busy server fails with a different message.
                failure = f"the sign-in did not finish: {error}"
    raise UnavailableError(failure)


async def require_editor(transport: Transport) -> None:
    """A viewer's writes would succeed and store nothing, so this sets an option, which fails visibly for a viewer."""
    try:
        await retry.query(transport, "OPTION IMPORT")
    except ConflictError:
        raise
    except QueryError as error:
        raise UnavailableError(f"riffd's user needs the EDITOR or OWNER role to store anything ({error})") from None


async def sign_in_viewer(transport: Transport, settings: DatabaseSettings, name: str) -> None:
    """A session outlives its user, so the viewer user exists only during the sign-in."""
    # DEFINE takes no bound values. Interpolation is safe, because riffd generates the name and the password.
    password = secrets.token_hex(24)
    password, proof = (password, f"PASSWORD '{password}'") if settings.url else _EMBEDDED_VIEWER
    try:
        await retry.query(transport, f"DEFINE USER OVERWRITE {name} ON DATABASE {proof} ROLES VIEWER")
    except ConflictError:
        raise
    except QueryError as error:
        raise DatabaseError(f"`query` needs a user with the OWNER role, to make a read-only one: {error}") from None
    where = {"ns": settings.namespace, "db": settings.database}
    try:
        await retry.call(transport, "signin", {**where, "user": name, "pass": password}, as_viewer=True)
        await retry.call(transport, "use", *where.values(), as_viewer=True)
    finally:
        await retry.query(transport, f"REMOVE USER IF EXISTS {name} ON DATABASE")
