"""Answers a request without a daemon, and modifies no file.

This takes no lock, so a daemon can start at any moment. Nothing is cached between requests, because a cache would
outlive a `forget`.
"""

import json
from typing import cast

from riffd.api.request import Request, Result
from riffd.base import paths
from riffd.base.errors import RiffdError
from riffd.daemon.dispatch import perform
from riffd.daemon.opening import new_app
from riffd.storage import data_folder
from riffd.storage.data_folder import DamageLog, DataFolder
from riffd.storage.load_settings import load_settings


async def ask_readonly(request: Request[Result]) -> Result:
    if not ((folder := paths.data_folder()) / "archive").is_dir():
        raise RiffdError(f"riffd has archived nothing in {folder} yet; `riffd run --once` reads the transcripts")
    app = new_app(load_settings(), is_daemon=False)
    app.put(DataFolder, data := data_folder.open_readonly(folder))
    app.put(DamageLog, data.damage)
    async with app.resources:
        # The JSON round trip gives the caller the same types as a daemon's reply would.
        return cast(Result, json.loads(json.dumps(await perform(app, request))))
