"""Records what a riffd shows its users: `python -m tests.compatibility.record [--riffd PATH] OUT`.

Each scene gives a .json file of what programs rely on, and a .txt file of what people read. Two recordings of one
build are identical, so `diff -r` shows all that a change did. `released/` holds each release's, made with --as-tested.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from tests.compatibility import scenes, scenes_041d2cb
from tests.compatibility.placeholders import Placeholders
from tests.compatibility.scene import Scene
from tests.home import RIFFD, Home

SCENES = {**scenes.SCENES, **scenes_041d2cb.SCENES}


def record(name, riffd=RIFFD, *, is_full=False):
    """One scene's facts and wording."""
    with tempfile.TemporaryDirectory(prefix="riffd-record-") as folder:
        scene, began = Scene(riffd, Home(folder), is_full=is_full), time.time()
        try:
            version = scene.execute([riffd, "--version"]).out.split()[-1]
            SCENES[name](scene)
        finally:
            for each in (*scene.machines, scene):
                each.home.stop_everything()
    replace = Placeholders(
        scene.facts, scene.home.path, version, began, has_fixed_input=name != "demo", names=scene.names
    )
    wording = "".join(f"=== {step}\n{text}\n" for step, text in scene.wording.items() if text)
    return replace.facts(scene.facts), replace.wording(wording)


def _lay_out(value, indent=""):
    """JSON with a row, or anything short, on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or len(flat) <= 110 or (isinstance(value, dict) and "id" in value):
        return flat
    inner = f"{indent}  "
    if isinstance(value, dict):
        lines = [f"{inner}{_lay_out(name)}: {_lay_out(each, inner)}" for name, each in value.items()]
    else:
        lines = [f"{inner}{_lay_out(each, inner)}" for each in value]
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{indent}{flat[-1]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--riffd", type=Path, default=RIFFD, help="an executable in a virtual environment")
    parser.add_argument("--scene", choices=SCENES, action="append", help="only this one")
    parser.add_argument("--as-tested", action="store_true", help="only the steps and facts that the test compares")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    if not options.riffd.is_file():
        parser.error(f"there is no executable at {options.riffd}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.scene or SCENES:
        facts, wording = record(name, options.riffd.absolute(), is_full=not options.as_tested)
        (options.out / f"{name}.json").write_text(_lay_out(facts) + "\n", encoding="utf-8")
        if not options.as_tested:
            (options.out / f"{name}.txt").write_text(wording, encoding="utf-8")


if __name__ == "__main__":
    main()
