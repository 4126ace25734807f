"""`riffd serve`, as SurrealDB's own SDKs and others meet it."""

import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.error
import urllib.request
import uuid
from datetime import datetime
from pathlib import Path

import cbor2
import psutil
import pytest
from surrealdb import Surreal, SurrealError
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.builder import broken_chain, turns
from tests.home import RIFFD, ROOT, wait_for
from tests.surreal.test_schema import fill
from tests.surreal.test_viewer import ENDLESS

pytestmark = pytest.mark.slow

SDK = ROOT / ".clients" / "sdk"
WORKED = [
    text.replace("SESSION", "main")
    for text in re.findall(r"^```(?:sql|surql)\n(.*?)^```", (ROOT / "docs/guides/database.md").read_text(), re.M | re.S)
]
EVERYTHING = "[(INFO FOR DB), (SELECT * FROM session, issue, repair, message, has_issue, machine, meta)]"


class Endpoint:
    def __init__(self, home, *arguments):
        self.process = home.spawn([RIFFD, "serve", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.told = json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read().decode()))
        self.url = self.told["url"]

    def sdk(self):
        client = Surreal(self.url)
        client.signin({name: self.told[name] for name in ("username", "password")})
        client.use(self.told["namespace"], self.told["database"])
        return client

    def socket(self, **options):
        return connect(f"{self.url}/rpc", subprotocols=["cbor"], proxy=None, **options)

    def sign_in(self, client, **envelope):
        return ask(client, "signin", {"user": self.told["username"], "pass": self.told["password"]}, **envelope)


def ask(client, method, *params, **envelope):
    client.send(cbor2.dumps({"id": 7, "method": method, "params": params, **envelope}))
    return cbor2.loads(client.recv(120))


@pytest.fixture
def daemon(home):
    fill(home)
    home.write(broken_chain(), "../-home-dev-copy/main.jsonl", age=3 * 86400)
    (daemon := home.daemon()).wait_until(repairs=2)
    return daemon


def comparable(value):
    """Each SDK has its own types for times and links."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in value.items() if item is not None}
    if isinstance(value, str) and re.fullmatch(r"\d{4}-.*T.*Z", value):
        value = datetime.fromisoformat(value)
    return value.replace(microsecond=0) if isinstance(value, datetime) else value


def test_the_python_sdk_runs_each_worked_query(home, daemon):
    expected = comparable([daemon.query(text) for text in WORKED])
    assert len(expected) > 10
    assert [text for text, answer in zip(WORKED, expected, strict=True) if not answer] == []
    with Endpoint(home).sdk() as client:
        assert comparable([client.query(text).execute()[-1] for text in WORKED]) == expected
        client.let("rule", "bad-thinking")
        assert client.query("SELECT VALUE status FROM issue WHERE rule = $rule").execute() == [["open"]]
        assert len(client.run("fn::needs_attention")) == 1
        assert client.version().startswith("surrealdb-3.")


@pytest.mark.client
def test_the_javascript_sdk_runs_each_worked_query(home, daemon):
    command = [shutil.which("node"), Path(__file__).with_name("sdk.mjs"), SDK]
    node = home.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    seen = json.loads(node.communicate(json.dumps({**Endpoint(home).told, "queries": WORKED}), 120)[0])
    assert comparable(seen["results"]) == comparable([daemon.query(text) for text in WORKED])
    assert seen["selected"] == 2
    assert "sign in first" in seen["anonymous"]
    assert "problem with authentication" in seen["wrong"]
    assert "can only read" in seen["write"]


def test_nothing_can_be_written_or_defined(home, daemon):
    endpoint, before = Endpoint(home), daemon.query(EVERYTHING)
    with endpoint.sdk() as client, pytest.raises(SurrealError, match="can only read"):
        client.query("DELETE session").execute()
    # Written so that only the engine stands in their way.
    sly = ["DELETE`session`", "CREATE`planted`", "UPDATE`issue`SET line = 0", "UPSERT`machine`SET origin = 'x'"]
    sly += [
        f"DEFINE/**/{each}" for each in ("TABLE t", "USER u ON DATABASE PASSWORD 'p' ROLES OWNER", "PARAM $p VALUE 1")
    ]
    sly += ["0 + 0; fn::internal::relate({id: session:x, origin: 'planted', session_id: 'x', project: '/p'})"]
    with endpoint.socket() as client:
        endpoint.sign_in(client)
        for text in sly:
            ask(client, "query", text)
        ask(client, "run", "fn::internal::relate", None, [{"id": cbor2.CBORTag(8, ["session", "x"]), "origin": "x"}])
        for method in ("create", "insert", "update", "upsert", "merge", "patch", "delete", "relate", "begin", "live"):
            assert "error" in ask(client, method, cbor2.CBORTag(7, "session"), {}), method
        assert "error" in ask(client, "use", "another", "riffd")
    assert daemon.query(EVERYTHING) == before


def test_without_the_password_nothing_can_be_read(home, daemon):
    endpoint, earlier = Endpoint(home), Endpoint(home)
    reads = [
        ("query", "SELECT * FROM session"),
        ("select", cbor2.CBORTag(7, "session")),
        ("run", "fn::needs_attention"),
    ]

    def can_read(client, **envelope):
        return {"result" in ask(client, *read, **envelope) for read in reads}

    with endpoint.socket() as client, endpoint.socket() as stranger:
        assert can_read(client) == {False}
        assert "error" in earlier.sign_in(client)
        for attempt in (
            ("signin", {}),
            ("signin", {"user": "viewer", "pass": None}),
            ("authenticate", ""),
            ("signup", {}),
        ):
            assert "error" in ask(client, *attempt)
        assert can_read(client) == {False}
        ask(client, "attach", session=(session := uuid.uuid4()))
        token = endpoint.sign_in(client, session=session)["result"]
        assert can_read(client, session=session) == {True}
        assert can_read(client) == {False}
        assert can_read(stranger, session=session) == {False}
        ask(client, "invalidate", session=session)
        assert can_read(client, session=session) == {False}
        ask(client, "authenticate", token)
        assert can_read(client) == {True}


def test_another_origin_or_host_is_refused(home):
    endpoint = Endpoint(home, "--origin", "HTTP://localhost:5173/")
    for origin in ("https://evil.example", "null", "http://localhost:3000", "https://app.surrealdb.com.evil.example"):
        with pytest.raises(InvalidStatus, match="403"):
            endpoint.socket(origin=origin)
    for origin in ("http://localhost:5173", "https://app.surrealdb.com", "tauri://localhost"):
        with endpoint.socket(origin=origin) as client:
            assert ask(client, "version")["id"] == 7
    address = endpoint.url.replace("ws:", "http:")
    with urllib.request.urlopen(f"{address}/version") as page:
        assert page.read().startswith(b"surrealdb-3.")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(f"{address}/health", headers={"Host": "evil.example"}))
    listening = [each for each in psutil.Process(endpoint.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]


def test_bad_requests_get_errors_and_cost_no_connection(home):
    endpoint = Endpoint(home)
    with endpoint.socket() as client:
        endpoint.sign_in(client)
        looped = bytes.fromhex("d81ca1626964d81d00")
        for frame in (b"", b"\xff", "text", cbor2.dumps([1]), cbor2.dumps({"method": {}}), b"\x81" * 100_000, looped):
            client.send(frame)
            assert "error" in cbor2.loads(client.recv(60)), frame[:20]
        for request in (
            ("query",),
            ("query", 1),
            ("query", "SELEKT 1"),
            ("let",),
            ("select",),
            ("query", "1", {"a": 2**70}),
        ):
            assert "error" in ask(client, *request), request
        assert ask(client, "query", "RETURN 1")["result"][0]["result"] == 1
    endpoint.process.send_signal(signal.SIGINT)
    assert endpoint.process.wait(60) == 0
    assert endpoint.process.stderr.read() == b""


def test_the_daemon_works_on_during_a_slow_query_and_both_can_be_stopped(home):
    daemon, endpoint = home.daemon(RIFFD_DATABASE__QUERY_SECONDS=600), Endpoint(home)
    (engine,) = psutil.Process(daemon.process.pid).children()
    with endpoint.socket() as client:
        endpoint.sign_in(client)
        client.send(cbor2.dumps({"id": 1, "method": "query", "params": [ENDLESS]}))
        home.write(broken_chain())
        assert daemon.wait_until(repairs=1)["database"]["healthy"]
        assert daemon.ask("search", query="user")["total"] == 1
        with pytest.raises(TimeoutError):
            client.recv(0)
        endpoint.process.send_signal(signal.SIGTERM)
        assert endpoint.process.wait(60) == 0
    assert daemon.stop() == 0
    assert not engine.is_running()


def test_a_session_outlives_a_stopped_query_and_a_daemon_that_comes_and_goes(home):
    home.write(turns())
    home.configure("[database]\nquery_seconds = 2")
    with Endpoint(home).sdk() as client:
        with pytest.raises(SurrealError, match="stopped after 2 s"):
            client.query(ENDLESS).execute()
        daemon = home.daemon()
        wait_for(lambda: client.query("count(SELECT 1 FROM message)").execute() == [15])
        daemon.stop()
        assert client.query("count(SELECT 1 FROM message)").execute() == [15]


def test_a_busy_port_and_a_bad_origin_are_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is already in use" in home.riffd("serve", "--port", taken.getsockname()[1]).err
    assert "is no origin" in home.riffd("serve", "--origin", "*").err
