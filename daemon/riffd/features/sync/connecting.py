"""Both ends of `riffd sync connect`: the machine that connects, and the SSH host that has the relay.

The key travels on the stdin and stdout of `ssh`, never on a command line, and only to a host that is to use it.
"""

import os
import shlex
from enum import Enum, auto

import msgspec

from riffd.base.errors import RiffdError
from riffd.features.sync.key import Key
from riffd.features.sync.notes import PeerStatus
from riffd.features.sync.relay import Relay
from riffd.features.sync.requests import REPLY_PREFIX, HostState, SyncAcceptRequest
from riffd.features.sync.task import Sync
from riffd.features.sync.transport import RelayTransport, Route, transport_for
from riffd.surreal.relay_socket import FOLDER_NAME
from riffd.surreal.rpc import UnavailableError
from riffd.surreal.ssh import KeyRefusedError, SshHost, SshProcess

_AGENT = "SSH_AUTH_SOCK"


class _GroupState(Enum):
    """What a relay holds of one key's group."""

    ABSENT = auto()
    ACTIVE = auto()
    REKEYED = auto()


async def connect(sync: Sync, host: SshHost, agent_socket: str | None) -> HostState:
    """Put this machine and the host in one group. `agent_socket` is the SSH agent of the user's shell."""
    own_key = _key_if_readable(sync)
    try:
        state = await _ask(host, SyncAcceptRequest(origin=sync.origin, may_start=own_key is None))
    except KeyRefusedError:
        if agent_socket not in (None, os.environ.get(_AGENT)) and await _logs_in(host, agent_socket):
            raise RiffdError(
                f"{host.name} accepts a key from your shell's SSH agent, but the running daemon does not have that "
                f"agent. {_agent_advice(host, str(agent_socket))} Then run `{host.connect_command}` again"
            ) from None
        raise
    if (other_relay := state["other_relay"]) is not None:
        way_in = (
            f"`riffd sync connect {shlex.quote(other_relay)}` joins that group"
            if other_relay.startswith("ssh://")
            else "To join that group, set the same `url` under [relay] here and run `riffd sync join`"
        )
        raise RiffdError(
            f"{host.name} is in a group whose relay is {other_relay}. {way_in}. To make {host.name} the relay "
            f"instead, run `riffd sync leave` there, and then `{host.connect_command}` here"
        )
    transport = transport_for(route := Route(host.name, host.riffd), sync.data_folder)
    try:
        key = await _choose_key(sync, host, transport, own_key, Key.parse(state["key"]) if state["key"] else None)
    finally:
        await transport.close()
    if key.text != state["key"]:
        state = await _ask(host, SyncAcceptRequest(origin=sync.origin, key=key.text, replaces=state["key"]))
        if state["key"] != key.text:
            raise RiffdError(f"another machine connected to {host.name} meanwhile; run `{host.connect_command}` again")
    await sync.enter_through(route, key)
    return state


def _key_if_readable(sync: Sync) -> Key | None:
    """A damaged key counts as none, so that connecting again repairs it."""
    try:
        return sync.key()
    except RiffdError:
        return None


async def _choose_key(sync: Sync, host: SshHost, relay: RelayTransport, own: Key | None, theirs: Key | None) -> Key:
    """Return the key that both machines are to use. Two groups are never merged, and a group is never split."""
    own_state, their_state = await _group_state(relay, own), await _group_state(relay, theirs)
    is_theirs_current = their_state is not _GroupState.REKEYED
    if theirs and is_theirs_current and (own is None or own.text == theirs.text or own_state is _GroupState.REKEYED):
        return theirs
    is_known_host = own_state is _GroupState.ACTIVE or sync.transport.address == host.address
    if own and own_state is not _GroupState.REKEYED and is_known_host and not (theirs and is_theirs_current):
        return own  # This machine replaced the key, or the host has left the group or lost its data.
    if own is None or own_state is _GroupState.REKEYED:
        raise RiffdError(
            f"the group's key was replaced, and {host.name} does not have the new one. Run `riffd sync connect` on "
            f"the machine where it was replaced, and then `{host.connect_command}` here"
        )
    through = sync.transport.address or "a server"
    if theirs:
        raise RiffdError(
            f"{host.name} is in another group than this machine, which syncs through {through}. To move this machine "
            f"to the host's group, run `riffd sync leave` here, and then `{host.connect_command}`. Sessions stay"
        )
    raise RiffdError(
        f"this machine already syncs through {through}. To add {host.name} to that group, set up sync there with the "
        f"same relay. To make {host.name} the relay, run `riffd sync leave` here, and then `{host.connect_command}`"
    )


async def _group_state(transport: RelayTransport, key: Key | None) -> _GroupState:
    rows = (await Relay(transport, key).statuses())[0].values() if key else ()
    if any(isinstance(row.status, PeerStatus) and row.status.replaced_key for row in rows):
        return _GroupState.REKEYED
    return _GroupState.ACTIVE if rows else _GroupState.ABSENT


async def _ask(host: SshHost, request: SyncAcceptRequest) -> HostState:
    line = msgspec.json.encode(request) + b"\n"
    ssh = await SshProcess.start(host, "sync", "accept", request=line, reply_prefix=REPLY_PREFIX.encode())
    await ssh.aclose()
    try:
        return msgspec.json.decode(ssh.reply, type=HostState)
    except msgspec.DecodeError:
        raise RiffdError(f"this riffd does not understand the one on {host.name}; upgrade riffd on both") from None


async def _logs_in(host: SshHost, agent_socket: str | None) -> bool:
    """Return whether the host accepts a login with this SSH agent, or with none."""
    environment = {name: value for name, value in os.environ.items() if name != _AGENT}
    environment |= {_AGENT: agent_socket} if agent_socket else {}
    try:
        ssh = await SshProcess.start(host, "--version", reply_prefix=b"riffd ", environment=environment)
    except UnavailableError as error:
        return not isinstance(error, KeyRefusedError)
    await ssh.aclose()
    return True


async def service_warning(host: SshHost) -> str | None:
    """Return what would keep a service from connecting. A service may lack the agent that this process has."""
    if not (agent_socket := os.environ.get(_AGENT)) or await _logs_in(host, None):
        return None
    return (
        f"{host.name} accepts only a key from your SSH agent, and a service may not have that agent. "
        f"If `riffd sync status` reports a refused key: {_agent_advice(host, agent_socket)}"
    )


def _agent_advice(host: SshHost, agent_socket: str) -> str:
    return (
        f'Add the line `IdentityAgent "{agent_socket}"` to the entry for {host.name} in ~/.ssh/config. If that path '
        "changes with each login, add an `IdentityFile` without a passphrase instead, or, under systemd, run "
        "`systemctl --user import-environment SSH_AUTH_SOCK && systemctl --user restart riffd` after logging in."
    )


async def accept(sync: Sync, request: SyncAcceptRequest, *, is_daemon: bool) -> HostState:
    """Report this host's group to a machine that connects, after starting or changing the group if it asks for that."""
    if request.origin == sync.origin:
        raise RiffdError("that is this machine itself; run `riffd sync connect` with the name of another one")
    async with sync.membership_lock:
        key = current = _key_if_readable(sync)
        address, own_address = sync.transport.address if sync.is_on else "", str(sync.data_folder / FOLDER_NAME)
        other_relay = address if address not in ("", own_address) else None
        if other_relay is None:
            if request.key is not None and request.replaces == (key and key.text):
                key = Key.parse(request.key)
            elif key is None and request.may_start:
                key = Key.new()
            if key is not None and (key is not current or address != own_address):
                await sync.enter_through(Route(), key)
    return {
        "host": sync.deps.settings.host_name,
        "key": key.text if key and other_relay is None else None,
        "other_relay": other_relay,
        "running": is_daemon,
        "data_folder": str(sync.data_folder),
    }
