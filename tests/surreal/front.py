"""A loopback WebSocket front over the real engine, which stands in for a SurrealDB 3 server.

The engine itself does sign-in and permissions. Run as: front.py FOLDER PORT_FILE
"""

import asyncio
import sys
import uuid
from pathlib import Path

import cbor2
from surrealdb_embedded import AsyncEmbeddedDB
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

USER, PASSWORD = "root", "s3cret-pass"
TIMED_OUT_USER = "timed-out"
PLAN_CONFLICTS = "RETURN 'plan conflicts'"
"""After this query, the next `$times` requests that contain `$text` conflict. It returns how many were still due."""

_CONFLICT = "Transaction conflict: Transaction write conflict. This transaction can be retried"


class PlannedConflicts:
    """Answers in the engine's place, in the forms that the engine gives to a real conflict."""

    def __init__(self):
        self._text, self._times = "", 0

    def reply_to(self, method, params):
        if method == "query" and params[0] == PLAN_CONFLICTS:
            due, self._text, self._times = self._times, params[1]["text"], params[1]["times"]
            return {"result": [{"status": "OK", "result": due}]}
        if not self._times:
            return None
        described = params[0] if method == "query" else f"signin {params[0]['user']}" if method == "signin" else method
        if self._text not in described:
            return None
        self._times -= 1
        if method != "query":
            return {"error": {"code": -32009, "details": {"kind": "TransactionConflict"}, "message": _CONFLICT}}
        # SurrealDB 3.1 gives a failed commit no kind of its own.
        failures = ("The query was not executed due to a failed transaction", f"Cannot COMMIT: {_CONFLICT}")
        return {"result": [{"status": "ERR", "details": {"kind": "NotExecuted"}, "result": each} for each in failures]}


async def main(folder, port_file):
    await AsyncEmbeddedDB(f"surrealkv://{folder}").close()  # Opened twice, as after any crash.
    engine = AsyncEmbeddedDB(f"surrealkv://{folder}")
    await engine.connect()
    conflicts = PlannedConflicts()

    async def send(**request):
        if reply := conflicts.reply_to(request["method"], request.get("params", [])):
            return cbor2.dumps({"id": request["id"], **reply})
        if request["method"] == "signin" and request["params"][0]["user"] == TIMED_OUT_USER:
            error = {"message": "The query was not executed because it exceeded the timeout"}
            return cbor2.dumps({"id": request["id"], "error": error})
        return await engine.execute(cbor2.dumps({"id": "front", "params": [], **request}))

    async def connected(socket):
        session = uuid.uuid4()
        await send(method="attach", session=session)
        try:
            async for frame in socket:
                await socket.send(await send(**{**cbor2.loads(frame), "session": session}))
        except ConnectionClosed:
            pass
        await send(method="detach", session=session)

    await send(method="query", params=[f"DEFINE USER OVERWRITE {USER} ON ROOT PASSWORD '{PASSWORD}' ROLES OWNER"])
    port = int(port_file.read_text()) if port_file.exists() else 0
    async with serve(connected, "127.0.0.1", port, subprotocols=["cbor"], max_size=None) as server:
        port_file.write_text(str(server.sockets[0].getsockname()[1]))
        print("ready", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
