"""What the client sends of a rollout, worked out without riffd's code. The client tests hold it to the real one."""

import json


def _record(line):
    try:
        record = json.loads(line.decode())
        json.dumps(record, ensure_ascii=False).encode()
    except ValueError:
        return None
    if not isinstance(record, dict) or "timestamp" not in record:
        return None
    match record["payload"]:
        case {"content": str()} | {"content": [{"type": "text"}, *_]} | {"arguments": dict()}:
            return None
    return record


def items_sent(data):
    """None if the file does not load."""
    records = list(filter(None, map(_record, data.split(b"\n"))))
    if not records or _record(data.lstrip().partition(b"\n")[0]) is None or "originator" not in records[0]["payload"]:
        return None
    is_paginated = records[0]["payload"].get("history_mode") == "paginated"
    if "ordinal" not in records[-1] if is_paginated else data.decode(errors="ignore").encode() != data:
        return None
    items = []
    for record in records:
        if record["type"] == "response_item":
            items.append(record["payload"])
        elif record["type"] == "compacted":
            items = list(record["payload"]["replacement_history"])
        elif record["type"] == "session_meta" and is_paginated:
            items = []
        elif record["payload"].get("type") == "thread_rolled_back":
            del items[[n for n, item in enumerate(items) if item.get("role") == "user"][-1] :]
    return list(_paired(items))


def _paired(items):
    ids = {(item["type"], item.get("call_id")) for item in items}
    for item in items:
        kind, call = item["type"], item.get("call_id")
        if not kind.endswith("_output") or (kind.removesuffix("_output"), call) in ids:
            yield {key: value for key, value in item.items() if key != "id" or "_" in (value or "")}
        if call is not None and kind.endswith("_call") and (f"{kind}_output", call) not in ids:
            yield {"type": f"{kind}_output", "call_id": call, "output": "aborted"}
