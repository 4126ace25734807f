"""What the scanner finds in a transcript's bytes, and what it leaves alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from riffd.features.secrets.detection import Detector
from riffd.features.secrets.findings import secret_in
from tests.fake_secrets import planted
from tests.features.secrets.leaks import ANTHROPIC, AWS_ID, GITHUB, KEY_LINE, PASSWORD, PRIVATE_KEY
from tests.home import FIXTURES, PUBLIC, ROOT, RULE_CACHE


@pytest.fixture(scope="module")
def found():
    detector = Detector(str(RULE_CACHE))
    return lambda data: [secret_in(data[start:end], kind) for start, end, kind in detector.matches(data)]


def line(text):
    return json.dumps({"content": text}).encode() + b"\n"


def test_every_fake_is_found_but_a_key_without_a_prefix_in_prose(found):
    fakes = [fake for seed in range(5) for fake in planted(seed)]
    missed = {(kind, text[:10]) for kind, secret, text in fakes if secret not in "\n".join(found(line(text))).split()}
    assert missed == {("aws-secret", "the deploy"), ("unprefixed-hex", "the deploy")}


@pytest.mark.parametrize("secret", [GITHUB, ANTHROPIC, AWS_ID], ids=["github", "anthropic", "aws"])
def test_a_key_is_found_whatever_follows_it(found, secret):
    ends = ["", *".,)]}<>&;:!?|*`'\"\n\r\t…”", "\x1b[0m", "\x1b[1;32mok", ". Then", "...", "</code>", ": denied", "\0"]
    assert {end: found(line(f"see \x1b[31m{secret}{end}")) for end in ends} == {end: [secret] for end in ends}


def test_all_spellings_of_a_secret_are_one(found):
    secret = "q7Lp/2Vx+9RtZ4mW/c8HbN3kJd5FyS6aU1eGo0Ti"
    text = json.dumps({"api_key": secret})
    spellings = [text, json.dumps(text), json.dumps(json.dumps(text)), text.replace("/", "\\/").replace("+", "\\u002B")]
    assert [found(each.encode()) for each in spellings] == [[secret]] * len(spellings)


def test_a_private_key_is_the_same_with_line_numbers(found):
    numbered = "\n".join(f"{number:6}→{each}" for number, each in enumerate(PRIVATE_KEY.split("\n"), 1))
    [plain] = found(line(PRIVATE_KEY))
    assert plain.split("\n") == PRIVATE_KEY.split("\n")[2:-2]
    assert found(line(numbered)) == [plain]
    assert KEY_LINE not in plain  # It is another key's.


def test_of_a_url_only_the_password_is_a_secret(found):
    password = f"{PASSWORD}!*,x"
    assert found(line(f"(postgres://billing:{password}@db.shop.internal/billing)")) == [password]


@pytest.mark.parametrize(
    "text",
    [
        "API_KEY=your-api-key-goes-here-123",
        "token = process.env.GITHUB_TOKEN_V2_2024",
        "secret: /etc/ssl/private/server-2024-01.key",
        "password = generateRandomPassword256",
        "postgres://postgres:postgres@localhost:5432/app",
        "postgres://app:${DATABASE_PASSWORD}@db/app",
        "mysql://root:password123@db/app",
        "AWS_ACCESS_KEY_ID=" + "AKIA" + "IOSFODNN7EXAMPLE",
        '"nextPageToken": "q7Lp2Vx9RtZ4mWc8HbN3kJd5FyS6aU1e"',
        "GITHUB_TOKEN=[REDACTED]******************************",
        "postgres://app:[REDACTED]**********@db/app",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    ],
)
def test_a_placeholder_or_a_name_is_no_secret(found, text):
    assert found(line(text)) == []


def test_real_transcripts_raise_no_alarm(found):
    paths = [*(FIXTURES / "recorded").rglob("*.json*"), *PUBLIC.rglob("*.jsonl")]
    assert paths
    assert [path for path in paths if path.is_file() and found(path.read_bytes())] == []


@pytest.mark.parametrize(
    "statement",
    [
        "from kingfisher_sdk import Validator",
        "from kingfisher_sdk import Revoker",
        "from kingfisher_sdk.validation import ValidationResult",
        "import kingfisher_sdk.revocation",
        "from kingfisher_sdk import _native",
    ],
)
def test_lint_bans_the_parts_of_the_library_that_use_the_network(statement):
    ruff = [Path(sys.executable).with_name("ruff"), "check", "--no-cache", "--stdin-filename", "daemon/riffd/new.py"]
    assert "TID251" in subprocess.run(ruff, input=statement, text=True, capture_output=True, cwd=ROOT).stdout


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_scanning_makes_no_network_system_call(found, tmp_path):
    data = b"".join(line(text) for _, _, text in planted(0))
    engine = [sys.executable, "-m", "riffd.features.secrets.engine", RULE_CACHE]
    traced = ["strace", "-f", "-qq", "-e", "trace=network", "-e", "signal=none", "-o", tmp_path / "calls", *engine]
    answer = subprocess.run(traced, input=b"%d\n%b" % (len(data), data), capture_output=True, check=True).stdout
    assert len(json.loads(answer)) > 35
    assert (tmp_path / "calls").read_text() == ""
