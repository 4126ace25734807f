"""Two homes with different user names and project paths, for the `riffd` command and real daemons."""

from tests.features.sync.machines import Desk
from tests.home import Home


class Host(Desk):
    """Without a `server`, it has the default settings."""

    def __init__(self, path, server, project="app", *, store_text=True, name=None):
        super().__init__(Home(path), path / project)
        lines = [f'{name} = "{value}"' for name, value in (server.settings if server else {}).items()]
        self.config = "\n".join(
            [f'host = "{name or path.name}"', "[database]", *lines, f"store_text = {str(store_text).lower()}", ""]
        )
        self.home.configure(self.config)
        self.riffd = self.home.riffd

    def run_once(self):
        ran = self.riffd("run", "--once")
        assert ran.code == 0, ran.err
        return ran


def pair(one, other):
    key = one.riffd("sync", "init").out
    assert other.riffd("sync", "join", stdin=key.encode()).code == 0
    return key.strip()
