"""Drives a `riffd` executable in a throwaway home, and notes down what a user would see."""

import json
import re
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.home import Home, Ran, wait_for

PATIENCE_SECONDS = 120
# `riffd query` would be stopped on a busy machine, and a month from now the message table would be empty.
_VARIABLES = {
    "RIFFD_DATABASE__QUERY_SECONDS": PATIENCE_SECONDS,
    "RIFFD_DATABASE__MESSAGE_DAYS": "all",
    "RIFFD_HOST": "example",
    "COLUMNS": 200,
    "TZ": "UTC",
}


def read_metrics(text):
    def labelled(sample):
        return " ".join([sample.name, *(f"{name}={value}" for name, value in sorted(sample.labels.items()))])

    return {
        family.name: {"type": family.type, **{labelled(sample): sample.value for sample in family.samples}}
        for family in text_string_to_metric_families(text)
    }


class Scene:
    """`facts` holds what programs rely on, and `wording` what people read. Both go by the step's name."""

    def __init__(self, riffd, home, *, is_full):
        self.riffd = str(riffd)
        self.home = home.scan_for_secrets()
        self.is_full = is_full
        self.facts = {}
        self.wording = {}
        self.names = {}
        """Placeholders for the values that only the scene knows to vary."""
        self.machines = []
        self._prefix = ""
        self._variables = {**_VARIABLES, "TMPDIR": home.path}
        self._has_daemon = False

    def add_machine(self, host):
        """A scene in a home of its own, whose steps are noted here under its name."""
        machine = Scene(self.riffd, Home(self.home.path / host), is_full=self.is_full)
        machine.home.path.mkdir()
        machine.facts, machine.wording, machine._prefix = self.facts, self.wording, f"{host}: "
        machine._variables["RIFFD_HOST"] = host
        self.machines.append(machine)
        return machine

    def note(self, name, facts, wording=""):
        name = self._prefix + name
        name = f"{name} (with a daemon)" if self._has_daemon else name
        while name in self.facts:
            name += " again"
        self.facts[name], self.wording[name] = facts, wording

    def execute(self, command, stdin="", **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.home.spawn(list(map(str, command)), {**self._variables, **variables}, text=True, **pipes)
        out, err = process.communicate(stdin, PATIENCE_SECONDS)
        assert "Traceback" not in err, err
        return Ran(process.returncode, out, err)

    def ask(self, *arguments):
        """A command's JSON, which is not noted."""
        ran = self.execute([self.riffd, *arguments, "--json"])
        assert ran.out, f"riffd {arguments} exited with {ran.code}: {ran.err}"
        return ran.json

    def run(self, *arguments, read=lambda out: {}, stdin="", **variables):
        """`read` takes the facts from stdout."""
        ran = self.execute([self.riffd, *arguments], stdin, **variables)
        name = " ".join([*(f"{name}={value}" for name, value in variables.items()), "riffd", *map(str, arguments)])
        facts = {"exit": ran.code, **(read(ran.out) if ran.out else {})}
        # The daemon's log is in the order in which it came upon the files.
        err = "".join(line for line in ran.err.splitlines(True) if not re.match(r"[\d-]{10} [\d:]{8} [A-Z]+ ", line))
        self.note(name, facts, ("" if "json" in facts else ran.out) + (err and f"--- stderr\n{err}"))
        return facts

    def json(self, *arguments, **options):
        return self.run(*arguments, "--json", read=lambda out: {"json": json.loads(out)}, **options).get("json")

    def both(self, *arguments):
        """For a command that changes nothing. Each start of the database takes a second, so the test saves one."""
        document = self.json(*arguments)
        if self.is_full or self._has_daemon:
            self.run(*arguments)
        return document

    def export(self, *arguments):
        self.run("export", *arguments, read=lambda out: {"lines": out.split("\n")})

    def metrics(self):
        self.run("metrics", read=lambda out: {"metrics": read_metrics(out)})
        self.json("metrics")

    def tables(self):
        selections = (f"{name}: (SELECT * FROM {name})" for name in self.ask("query", "INFO FOR DB")["tables"])
        self.note("tables", {"tables": self.ask("query", f"RETURN {{{', '.join(selections)}}}")})

    def wait_until(self, **expected):
        def has_arrived():
            status = self.ask("status")
            is_at_rest = not status["backlog_bytes"] and all(each["severity"] == "minor" for each in status["waiting"])
            return is_at_rest and status.items() >= {"running": True, **expected}.items()

        wait_for(has_arrived, PATIENCE_SECONDS)

    @contextmanager
    def _serving(self, *arguments):
        with (self.home.path / f"{arguments[0]}.log").open("w") as log:
            options = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
            process = self.home.spawn([self.riffd, *arguments], self._variables, **options)
        yield process
        process.terminate()
        self.note(f"riffd {' '.join(arguments)}, stopped", {"exit": process.wait(PATIENCE_SECONDS)})

    @contextmanager
    def daemon(self, *arguments, is_at_rest=True):
        """Without `is_at_rest`, it does not wait for repairs, which a daemon in observe mode never makes."""
        with self._serving("run", *arguments):
            # Any earlier, `status` would take the data folder and do the daemon's work.
            wait_for((self.home.data / "control.sock").exists, PATIENCE_SECONDS)
            if is_at_rest:
                self.wait_until()
            self._has_daemon = True
            yield
            self._has_daemon = False

    def dashboard(self, routes):
        with self._serving("dashboard", "--no-open", "--port", "0") as process:
            url = urlsplit(process.stdout.readline().strip())
            token = url.query.removeprefix("token=")

            def request(name, target, method="GET", **headers):
                connection = HTTPConnection("127.0.0.1", url.port, timeout=PATIENCE_SECONDS)
                connection.request(method, target, headers=headers)
                with connection.getresponse() as response:
                    body = response.read().decode().replace(token, "<token>")
                connection.close()
                facts = {"status": response.status, "type": response.headers.get_content_type()}
                if target.startswith("/metrics"):
                    facts["metrics"] = read_metrics(body)
                self.note(f"{method} {name}", facts, "" if target.startswith(("/metrics", "/pulse")) else body)

            for route in routes:
                request(route, f"{route}{'&' if '?' in route else '?'}{url.query}")
            request("/metrics with a bearer token", "/metrics", Authorization=f"Bearer {token}")
            request("/ with no token", "/")
            request("/", f"/?{url.query}", "POST")
