"""Recognises by name the copies that sync tools, backups and file managers leave among the transcripts."""

import re
from functools import lru_cache

# Folders of old versions, deleted files and unfinished transfers. Most mirror the tree beside them.
_STORE = re.compile(
    r"""/(?:
      \.stversions | \.sync/Archive | \.SyncArchive | \.dropbox\.cache | \.rsync-partial | \.~tmp~ | \.unison/backup
    | \.[Tt]rash(?:es|-\d+)?(?:/\d+)?(?:/files)? | Trash/files | \$RECYCLE\.BIN | [\#@][Rr]ecycle | @eaDir
    | \.SynologyWorkingDirectory | \.tmp\.drive(?:up|down)load | \.debris | \.sync_temp
    | \.zfs/snapshot/[^/]+ | [.\#]snapshots?/[^/]+(?:/snapshot)?
    )(?=/)""",
    re.VERBOSE,
)
_VERSION_TAG = re.compile(r"(?:~\d{8}-\d{6}|\.\d+)(?=\.\w+$|$)")
_TEMPORARY = re.compile(
    r"""(?:\.syncthing\.|~syncthing~)(.+)\.tmp
    | \.unison\.(.+?)\.[0-9a-f]*\.?unison\.tmp | \.bak\.\d+\.(.+)
    | \._(.+)                                       # macOS
    | \.(.+\.(?:jsonl?|txt))\.(?:\w{6}|~\w+|icloud) # rsync, Nextcloud, iCloud
    | (.+?)(?:\.!sync|(?:\.\w{8})?\.partial)        # Resilio, rclone
    """,
    re.VERBOSE,
)
_CONFLICT = re.compile(
    r"""(?:
      \.sync-conflict-[\w-]+                                # Syncthing
    | \ [(\[](?:[^()]|\(\w*\))*?(?i:conflict|konflikt|conflit)(?:[^()]|\(\w*\))*[)\]]  # Dropbox, Nextcloud, Unison
    | _conflict-\d{8}-\d{6}                                 # ownCloud
    | \.[Cc]onflict\d* | \.\.path[12]                       # Resilio, rclone
    | _[^_]+_\w{3}-\d+-\d+-\d{4}_\w*Conflict(?:_\d+)?       # Synology
    )(?:\ \(\d+\))?(?=\.|$)""",
    re.VERBOSE,
)
# Google Drive, iCloud and OneDrive add only a number or a machine's name, which marks a copy only after an id.
_NUMBERED = re.compile(
    r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|agent-[0-9a-f]+)(?: ?\(\d+\)| [^.]+|-[A-Z][\w-]*)(?=\.|$)"
)
_PLAIN = re.compile(r"[a-z0-9-]+\.jsonl")


@lru_cache(maxsize=64)
def strip_copy_markers(path: str) -> tuple[str, bool]:
    """Return the path without any tool's markers, and whether it is an old version, trash or an unfinished transfer."""
    folder, slash, name = path.rpartition("/")
    folder, is_spare = _trace_folder(folder + slash)
    if _PLAIN.fullmatch(name):
        return folder + name, is_spare
    name, is_temporary = _trace_name(_VERSION_TAG.sub("", name) if is_spare else name)
    return folder + name, is_spare or is_temporary


@lru_cache(maxsize=1024)
def _trace_folder(folder: str) -> tuple[str, bool]:
    folder, stores = _STORE.subn("", folder)
    names, temporary = zip(*map(_trace_name, folder.split("/")), strict=True)
    return "/".join(names), bool(stores) or any(temporary)


def _trace_name(name: str) -> tuple[str, bool]:
    if temporary := _TEMPORARY.fullmatch(name):
        name = next(filter(None, temporary.groups()))
    name = _CONFLICT.sub("", name) or name
    if numbered := _NUMBERED.match(name):
        name = numbered[1] + name[numbered.end() :]
    return name, temporary is not None
