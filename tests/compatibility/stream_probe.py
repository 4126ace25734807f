"""Prints what `riffd.stream` documents, as JSON. The Python of the riffd that is recorded runs this as a script."""

import inspect
import json
from importlib import import_module

_TRACKER = ["__init__", "feed", "close", "wrap", "wrap_async"]


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        "required": [each.name for each in parameters if each.default is each.empty],
        **{
            each.name: {
                "position": None if each.kind is each.KEYWORD_ONLY else position,
                "default": None if each.default is each.empty else repr(each.default),
            }
            for position, each in enumerate(parameters)
        },
    }


def _fields(report):
    return {name: type(value).__name__ for name, value in report.to_dict().items() if hasattr(report, name)}


def main():
    stream, adk = import_module("riffd.stream"), import_module("riffd.stream.adk")
    tracker, adk_tracker = stream.ResponseTracker("s", user_id="u", model="m", temperature=0.2), adk.AdkTracker("s")
    shown = list(tracker.wrap(["All ", "good.", ("All good.", True)]))
    facts = {
        "exports": {name: hasattr(stream, name) for name in stream.__all__},
        "MIN_PASSAGE": stream.MIN_PASSAGE,
        **{enum.__name__: {each.name: each.value for each in enum} for enum in (stream.Method, stream.Stage)},
        **{
            kind.__name__: {name: _signature(getattr(kind, name)) for name in _TRACKER}
            for kind in (stream.ResponseTracker, adk.AdkTracker)
        },
        **{type(each).__name__: _fields(each) for each in (tracker.metadata, tracker.events[0], tracker.metrics)},
        "shown": shown,
        "response_id": type(tracker.response_id).__name__,
        "metrics added": (tracker.metrics + adk_tracker.metrics).to_dict(),
        "AdkTracker.events": list(adk_tracker.events),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
