"""The tests' one way into a running riffd. Only this file knows where each component lives."""

from contextlib import asynccontextmanager
from pkgutil import resolve_name

from riffd.api.feature import Phase
from riffd.daemon import dispatch, lifecycle
from riffd.daemon.opening import open_app
from riffd.daemon.standalone import ask_once
from riffd.daemon.tasks import all_tasks

_COMPONENTS = {
    "alerts": "api.alerts:Alerts",
    "backlog": "ingest.backlog:Backlog",
    "bus": "storage.bus:Bus",
    "catalog": "storage.catalog:Catalog",
    "checkpoints": "storage.checkpoints:Checkpoints",
    "clients": "ingest.liveness:ClientLiveness",
    "data": "storage.data_folder:DataFolder",
    "database": "surreal.database:Database",
    "disk_guard": "views.disk_guard:DiskGuard",
    "eraser": "features.erase.eraser:Eraser",
    "fallback": "features.tables.fallback:FallbackDetection",
    "duplicate_rate": "features.duplicates.alert:DuplicateRateWatch",
    "follower": "ingest.follower:Follower",
    "freshness": "features.tables.freshness:TablesFreshness",
    "journal": "storage.journal:Journal",
    "mover": "features.relocate.mover:Mover",
    "policy": "features.repair.policy:RepairPolicy",
    "problems": "base.logs:Problems",
    "pruner": "features.erase.pruner:Pruner",
    "repairer": "editing.changes:Repairer",
    "restorer": "features.relocate.restorer:Restorer",
    "rows": "features.tables.rows:RowFactory",
    "scheduler": "ingest.scheduler:Scheduler",
    "scope": "storage.scope:Scope",
    "search": "features.search.index:SearchIndex",
    "secrets": "features.secrets.view:SecretsView",
    "settings": "base.settings:Settings",
    "staleness": "features.reads.learning:StalenessThreshold",
    "tables": "features.tables.view:TablesView",
    "views": "views.runner:ViewRunner",
    "statistics": "ingest.statistics:IngestStatistics",
    "sync": "features.sync.task:Sync",
    "verdicts": "features.reads.verdicts:HookVerdicts",
    "worker": "features.repair.worker:RepairWorker",
}


class Service:
    """A whole riffd in the test's own process. Its attributes are the components above."""

    def __init__(self, app):
        self.app = app
        self._tasks = all_tasks(app)

    def __getattr__(self, name):
        if name not in _COMPONENTS:
            raise AttributeError(name)
        return self.app.get(resolve_name(f"riffd.{_COMPONENTS[name]}"))

    @property
    def store(self):
        """The feed of the tables."""
        return self.freshness.feed

    def pose_as_daemon(self):
        self.app.is_daemon = self.backlog.is_daemon = True

    async def catch_up(self):
        """What `riffd run --once` does, except that the tables are left behind."""
        await lifecycle.catch_up([task for task in self._tasks if task.phase < Phase.STORE])


@asynccontextmanager
async def open_service(settings, role="command"):
    async with open_app(settings, is_daemon=role == "daemon") as app:
        yield Service(app)


def request(operation, **arguments):
    """By the name that it has on the daemon's socket."""
    return dispatch.decode_request(dispatch.request_types()[operation], arguments)


async def perform(service, operation, arguments):
    return await dispatch.perform(service.app, request(operation, **arguments))


def ask(operation, **arguments):
    """As a command does: through the daemon if one runs."""
    return ask_once(request(operation, **arguments))
