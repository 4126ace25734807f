"""`riffd secrets`, and the warning that sync gives before it sends anything."""

import sys

import click

from riffd.api import output
from riffd.api.feature import Part
from riffd.api.output import ago, json_option, say
from riffd.base.errors import RiffdError
from riffd.base.text import counted, first_few, short_id, size_in_words
from riffd.features.secrets.requests import DismissRequest, Secrets, SecretsRequest, SecretView

_SCANNING = "Scanning for secrets"


@click.command()
@click.option("--all", "with_dismissed", is_flag=True, help="List the dismissed ones too.")
@click.option("--dismiss", multiple=True, metavar="ID", help="Mark a false alarm, which is then not listed or masked.")
@click.option("--undismiss", multiple=True, metavar="ID", help="Take a dismissal back.")
@json_option
def secrets(with_dismissed: bool, dismiss: tuple[str, ...], undismiss: tuple[str, ...], as_json: bool) -> None:
    """List the keys and passwords found in transcripts, masked."""
    if dismiss and undismiss:
        raise click.UsageError("give either --dismiss or --undismiss")
    if ids := list(dismiss or undismiss):
        output.show(output.ask(DismissRequest(ids=ids, undo=bool(undismiss))), as_json, _show_dismissals)
    else:
        output.show(output.ask_with_progress(_SCANNING, SecretsRequest(dismissed=with_dismissed)), as_json, _show)


def _row(secret: SecretView) -> list[Part]:
    return [
        (secret["id"], "cyan"),
        secret["kind"] + " (dismissed)" * secret["dismissed"],
        secret["preview"],
        secret["origin"],
        ago(secret["first_seen"]),
        "yes" if secret["synced"] else "no",
        first_few([short_id(each["session"]) for each in secret["sessions"]]),
    ]


def _show(result: Secrets) -> None:
    if listed := result["secrets"]:
        headers = ["ID", "Kind", "Preview", "Origin", "First seen", "Synced", "Sessions"]
        output.table(headers, map(_row, listed), flexible=["Kind", "Sessions"])
    if count := sum(not each["dismissed"] for each in listed):
        say(
            (f"{counted(count, 'secret')} found.", "bold yellow"),
            " Revoke each that is real: the model's provider has received it. `riffd redact --found` then removes "
            "them, and `riffd secrets --dismiss ID` marks a false alarm.",
        )
    elif result["scanner"] == "on":
        say("No secret was found.")
    if hidden := result["dismissed"] - (len(listed) - count):
        say((f"{hidden:,} dismissed; `riffd secrets --all` lists them too.", "dim"))
    if result["unscanned_bytes"]:
        say((f"{size_in_words(result['unscanned_bytes'])} have not been scanned yet.", "yellow"), stderr=True)
    for note in result["notes"]:
        say((note, "yellow"), stderr=True)


def _show_dismissals(result: Secrets) -> None:
    for each in result["secrets"]:
        back = f"is dismissed. `riffd secrets --undismiss {each['id']}` takes that back"
        say(f"{each['id']} ({each['kind']}) {back if each['dismissed'] else 'is listed and masked again'}.")


def warn_before_sync() -> None:
    """Say how many secrets sync is about to send, and on a terminal let the user remove them first."""
    try:
        count = len(output.ask_with_progress(_SCANNING, SecretsRequest())["secrets"])
    except RiffdError as error:
        return say((f"riffd could not check for secrets first: {error}.", "yellow"), stderr=True)
    if not count:
        return None
    say(
        (f"Your transcripts hold {counted(count, 'secret')}.", "bold yellow"),
        " Sync copies transcripts to your other machines as they are, encrypted on the way. `riffd secrets` lists what "
        "was found, and `riffd redact --found` removes it, now or later.",
        stderr=True,
    )
    if sys.stdin and sys.stdin.isatty() and not click.confirm("Turn sync on now?", default=True, err=True):
        raise RiffdError("sync was not turned on, and nothing was sent")
    return None
