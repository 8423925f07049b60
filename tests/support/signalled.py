"""`python signalled.py SIGNAL EVENT ARGS`: tfmatrix, which gets a signal while it writes a record.

A write is too short to be hit from outside. EVENT is `os.link`, before the record has its name,
or `os.remove`, after that.
"""

import os
import sys

from tfmatrix.cli.main import main

number, wanted, *arguments = sys.argv[1:]
sent = []


def hook(event, details):
    if event == wanted and not sent:
        path = str(details[0])
        if "/records/" in path and path.endswith(".partial"):
            sent.append(path)
            os.killpg(0, int(number))


sys.addaudithook(hook)
main(arguments)
