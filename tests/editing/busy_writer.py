"""Appends numbered lines as the client does, by open, write and close, until its stdin closes.

Prints how many it wrote. riffd cannot see it: it is in no registry and is not named claude.
"""

import os
import select
import sys


def line(number):
    return b'{"type":"mode","written":%d}\n' % number


if __name__ == "__main__":
    count = 0
    while not select.select([sys.stdin], [], [], float(sys.argv[2]))[0]:
        descriptor = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, line(count))
        os.close(descriptor)
        count += 1
    print(count)
