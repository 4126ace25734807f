"""Plants each kind of damage. A fault takes the lines, the index of a record that it fits, and a `Random`."""

import json
import re

from tests.agents.codex.builder import line_of

FAULTS = {}
_MARKER = re.compile(rb"(?:USER|THINK|OUT|DONE)_\d+")
ITEM, MESSAGE, CALL = b'"type":"response_item"', b'"payload":{"type":"message"', b'"payload":{"type":"function_call",'
OUTPUT, REASONING = b'"payload":{"type":"function_call_output"', b'"payload":{"type":"reasoning"'


def fault(fits):
    def register(function):
        FAULTS[function.__name__] = (fits, function)
        return function

    return register


def changing(name, fits, /, **fields):
    def change(lines, at, random):
        (record := json.loads(lines[at]))["payload"].update(fields)
        lines[at] = line_of(record)

    FAULTS[name] = (fits, change)


def replacing(name, fits, old, new):
    def replace(lines, at, random):
        lines[at] = re.sub(old, new, lines[at], count=1)

    FAULTS[name] = (fits, replace)


changing("long_id", ITEM, id="msg_" + "a" * 70)
changing("wrong_prefix", ITEM, id="item_1")
changing("tool_name", CALL, name="container.exec")
changing("plain_reasoning", REASONING, content=[{"type": "reasoning_text", "text": "PLAIN_1"}])
changing("no_ciphertext", REASONING, encrypted_content=None)
changing("foreign_ciphertext", REASONING, encrypted_content="c2lnbmVk")
changing("object_arguments", CALL, arguments={"cmd": "ls"})
replacing("untyped_part", MESSAGE, rb'"(input|output)_text"', b'"text"')
replacing("no_originator", b'"session_meta"', b'"originator":"codex-tui",', b"")
replacing("junk_first", b'"session_meta"', b"^", b'{"timest\n')
replacing("part_type", b'"type":"output_text"', b"output_text", b"input_text")
replacing("image", MESSAGE + b',[^{]*"role":"user"', rb'"\}\]', b'"},{"type":"input_image","image_url":"gone"}]')
replacing("string_content", MESSAGE, rb'\[\{"type":"\w+","text":("[^"]*")\}\]', rb"\1")
replacing("no_timestamp", b"", rb'"timestamp":"[^"]*",', b"")
replacing("surrogate", _MARKER.pattern, b"(" + _MARKER.pattern + b")", rb"\1 \\ud83d")
replacing("invalid_utf8", _MARKER.pattern, b"(" + _MARKER.pattern + b")", b"\\1 \xe6\x87")
replacing("nuls", b"", b"^", b"\0" * 100)
replacing("glued", b"", b"\n", b"")
replacing("bom", b'"session_meta"', b"^", b"\xef\xbb\xbf")
replacing("empty_compaction", b'"compacted"', rb'"replacement_history":.*\]', b'"replacement_history":[]')
replacing("foreign_compaction", b'"compacted"', b"gAAAA", b"c2lnb")


@fault(CALL)
def call_id(lines, at, random):
    old, new = re.search(rb'"call_id":"\w*"', lines[at])[0], b'"call_id":"%s"' % random.choice([b"", b"c" * 70])
    lines[:] = [line.replace(old, new) for line in lines]


@fault(MESSAGE)
def reused_id(lines, at, random):
    first = next(found for line in lines if (found := re.search(MESSAGE + rb',"id":"\w+"', line)))
    lines[at] = re.sub(MESSAGE + rb',"id":"\w+"', first[0], lines[at])


@fault(ITEM)
def repeated_line(lines, at, random):
    lines.insert(at, lines[at])


@fault(b'"task_started"')
def replayed_turn(lines, at, random):
    end = next((n for n in range(at + 1, len(lines)) if b'"task_started"' in lines[n]), len(lines))
    if b'"task_complete"' in lines[end - 1] and b'"compacted"' not in b"".join(lines[at:end]):
        lines += lines[at:end]


@fault(ITEM)
def fragment_then_retry(lines, at, random):
    lines[at] = lines[at][: random.randrange(1, 90)] + lines[at]


@fault(MESSAGE + b"|" + CALL + b"|" + OUTPUT)
def torn(lines, at, random):
    if OUTPUT in lines[at] and b'"ordinal"' not in lines[at]:  # No event of a legacy file repeats an output.
        return
    lines[at] = lines[at][: random.randrange(1, len(lines[at]) - 2)].decode(errors="ignore").encode() + b"\n"
    if (last := list(_MARKER.finditer(lines[at]))) and last[-1].end() > len(lines[at]) - 4:
        lines[at] = lines[at][: last[-1].start()] + b"\n"
    lines[at] = re.sub(rb'"[A-Z_]+\n', b'"\n', lines[at])


@fault(CALL + b"|" + OUTPUT)
def missing(lines, at, random):
    del lines[at]


@fault(CALL)
def output_first(lines, at, random):
    call = re.search(rb'"call_id":"\w*"', lines[at])[0]
    for later in [n for n in range(at + 1, len(lines)) if call in lines[n]][:1]:
        lines[at], lines[later] = lines[later], lines[at]


@fault(b'"task_started"')
def second_header(lines, at, random):
    ordinal = re.search(rb'"ordinal":\d+|$', lines[at])[0]
    if b'"session_meta"' in lines[0] and at > 2:
        lines.insert(at, re.sub(rb'"ordinal":\d+', ordinal, lines[0]))


@fault(b'"session_meta"')
def bad_header(lines, at, random):
    lines[at : at + 2] = random.choice([lines[at + 1 : at + 2], [lines[at][:220] + b"\n", lines[at + 1]]])


@fault(b'"session_meta"')
def late_header(lines, at, random):
    lines.insert(at + random.randint(1, 3), lines.pop(at))


@fault(b'"task_started"')
def ordinals_go_back(lines, at, random):
    lines[at:] = [re.sub(rb'(?<="ordinal":)\d+', lambda n: b"%d" % max(int(n[0]) - 9, 1), line) for line in lines[at:]]


@fault(b"")
def no_last_ordinal(lines, at, random):
    lines[-1] = re.sub(rb'"ordinal":\d+,', b"", lines[-1])


def plant(lines, name, random, untouched):
    """Whether it found a place, on one of the lines that no other fault has changed."""
    fits, change = FAULTS[name]
    places = [
        n for n, line in enumerate(lines) if line in untouched and lines.count(line) == 1 and re.search(fits, line)
    ]
    if places:
        change(lines, random.choice(places), random)
    return bool(places)
