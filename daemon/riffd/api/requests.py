"""The requests that the daemon itself answers."""

from riffd.api.request import Request
from riffd.api.results import (
    Metrics,
    Sessions,
    Status,
)


class SessionsRequest(Request[Sessions], kw_only=True):
    """Lists sessions, the one with the latest message first. A limit of zero means no limit."""

    handler = "riffd.daemon.sessions:sessions"

    subagents: bool = False
    archived: bool = False
    agent: str | None = None
    limit: int = 0
    project: str = ""
    since: str = ""
    until: str = ""


class PulseRequest(Request[str], kw_only=True):
    handler = "riffd.daemon.sessions:pulse"

    session: str = ""


class AgentsInUseRequest(Request[list[str]], kw_only=True):
    handler = "riffd.daemon.sessions:agents_in_use"


class ProgressRequest(Request[tuple[int, int]], kw_only=True):
    handler = "riffd.daemon.sessions:progress"


class StatusRequest(Request[Status], kw_only=True):
    handler = "riffd.daemon.status:status"


class MetricsRequest(Request[Metrics], kw_only=True):
    handler = "riffd.daemon.metrics:metrics"
