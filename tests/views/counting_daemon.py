"""Runs riffd, and prints the markers in every input that a JSON decoder is given."""

import json
import re
import sys

import msgspec

_MARKER = re.compile(rb"COUNTED_\d+")


def counting(decode, skip=0):
    def counted(*arguments, **options):
        data = arguments[skip]
        data = data.encode(errors="replace") if isinstance(data, str) else bytes(data)
        if not data.startswith(b'{"operation"'):
            for marker in set(_MARKER.findall(data)):
                print(marker.decode(), sys._getframe(2).f_code.co_qualname, flush=True)
        return decode(*arguments, **options)

    return counted


class Decoder:
    real = msgspec.json.Decoder

    def __init__(self, *arguments, **options):
        self.decode = counting(self.real(*arguments, **options).decode)


if __name__ == "__main__":
    msgspec.json.Decoder, msgspec.json.decode = Decoder, counting(msgspec.json.decode)
    json.JSONDecoder.raw_decode = counting(json.JSONDecoder.raw_decode, 1)
    from riffd.__main__ import main
    from riffd.views import runner

    runner.BACKGROUND_GATHER_SECONDS = 0.5
    main()
