"""The language server: the protocol on the main thread, and every use of the project on one worker thread."""

from __future__ import annotations

import logging
import os
import sys
from typing import NoReturn

from pygls.exceptions import JsonRpcInvalidParams

from gradpath.lsp.server import Server

# Reading and answering one message passes the interpreter lock between threads about ten times. While an analysis
# runs, each pass waits for this interval, which is 5 ms by default.
_SWITCH_INTERVAL = 0.0005


def _is_no_refusal(record: logging.LogRecord) -> bool:
    """A wrong argument is answered, and is no failure of ours."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcInvalidParams))


def serve() -> NoReturn:
    """Speak the protocol on standard input and output until the client leaves."""
    logging.basicConfig(stream=sys.stderr, level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    # pygls warns of routine events, such as the cancellation of a request that was already answered.
    logging.getLogger("pygls").setLevel(logging.ERROR)
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_no_refusal)
    channel, sys.stdout = sys.stdout, sys.stderr
    sys.setswitchinterval(_SWITCH_INTERVAL)
    server = Server()
    server.start_io(sys.stdin.buffer, channel.buffer)
    # A write to the cache is whole or absent, so there is nothing to finish, and an analysis must not delay the end.
    os._exit(server.exit_status)
