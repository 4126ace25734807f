"""Fake keys, and transcripts that hold them."""

from tests.builder import Transcript, call, result
from tests.facade import perform
from tests.fake_secrets import planted

_PLANTED = {kind: (secret, text) for kind, secret, text in planted(0)}
GITHUB, ANTHROPIC, AWS_ID, PASSWORD, KEY_LINE = (
    _PLANTED[kind][0] for kind in ("github-classic", "anthropic", "aws-key-id", "postgres-url", "rsa-private-key")
)
PRIVATE_KEY = next(text for kind, _, text in planted(3) if kind == "rsa-private-key" and "deploy.pem" in text)
DOT_ENV = f"GITHUB_TOKEN={GITHUB}\nDATABASE_URL=postgresql://billing:{PASSWORD}@db.shop.internal/billing\n"


def printed(output=DOT_ENV, transcript=None):
    """A session in which a tool prints this."""
    transcript = transcript or Transcript()
    transcript.user("why does the deploy fail?")
    transcript.assistant(call("t9", "Bash", command="cat .env"))
    transcript.user(result("t9", output), toolUseResult={"stdout": output})
    transcript.assistant("noted")
    return transcript


def typed(secret=ANTHROPIC, transcript=None):
    transcript = transcript or Transcript()
    transcript.user(f"deploy with {secret}. Then stop")
    transcript.assistant("noted")
    return transcript


async def listed(service, **options):
    """The secrets by their kind."""
    return {each["kind"]: each for each in (await perform(service, "secrets", options))["secrets"]}


def has_part_of(secret, text):
    """Whether the text holds twelve characters in a row of the secret."""
    return any(secret[at : at + 12] in str(text) for at in range(len(secret) - 11))
