"""Ends the server when its client has died but something else still holds the pipes open."""

from __future__ import annotations

import os
import sys
import threading
import time

_INTERVAL = 1.0


def exit_with(process_id: int) -> None:
    # A client in another container or on another machine gives an id that means nothing here.
    if process_id > 0 and _is_running(process_id):
        threading.Thread(target=_watch, args=(process_id,), name="gradpath-watchdog", daemon=True).start()


def _watch(process_id: int) -> None:
    while _is_running(process_id):
        time.sleep(_INTERVAL)
    os._exit(1)


if sys.platform == "win32":
    import _winapi

    def _is_running(process_id: int) -> bool:
        # On Windows `os.kill` has no signal that only probes.
        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process_id)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(handle)

else:

    def _is_running(process_id: int) -> bool:
        try:
            os.kill(process_id, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True
