"""The errors that the protocol owes a request which comes at the wrong time or in the wrong form.

pygls leaves such a request unanswered, so its client would wait for ever.
"""

from __future__ import annotations

from enum import Enum, auto

from cattrs import transform_error
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage, RPCNotification, RPCRequest


class _Phase(Enum):
    NEW = auto()
    RUNNING = auto()
    SHUT_DOWN = auto()


class StrictProtocol(LanguageServerProtocol):
    _phase = _Phase.NEW

    def structure_message(self, data: dict[str, object]) -> object:
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            number, method = data.get("id"), data.get("method")
            if isinstance(number, int | str) and isinstance(method, str):
                causes = "; ".join(transform_error(error.__cause__ or error))
                wrong = types.ResponseError(types.ErrorCodes.InvalidParams, f"`{method}` has bad parameters: {causes}")
                self._send_response(number, error=self._untimely(method) or wrong)
            raise

    def handle_message(self, message: RPCMessage) -> None:
        if isinstance(message, RPCRequest):
            if error := self._untimely(message.method):
                self._send_response(message.id, error=error)
                return
            phases = {types.INITIALIZE: _Phase.RUNNING, types.SHUTDOWN: _Phase.SHUT_DOWN}
            self._phase = phases.get(message.method, self._phase)
        elif isinstance(message, RPCNotification) and self._phase is _Phase.NEW and message.method != types.EXIT:
            return
        super().handle_message(message)

    def refuse_unparsable(self, error: Exception) -> None:
        refusal = types.ResponseError(types.ErrorCodes.ParseError, f"The message is not JSON: {error}")
        self._send_data({"jsonrpc": self.VERSION, "id": None, "error": refusal})

    def _untimely(self, method: str) -> types.ResponseError | None:
        if self._phase is _Phase.SHUT_DOWN:
            return types.ResponseError(types.ErrorCodes.InvalidRequest, "The server has been shut down.")
        if self._phase is _Phase.NEW and method != types.INITIALIZE:
            return types.ResponseError(types.ErrorCodes.ServerNotInitialized, "`initialize` must come first.")
        if self._phase is _Phase.RUNNING and method == types.INITIALIZE:
            return types.ResponseError(types.ErrorCodes.InvalidRequest, "The server is initialised already.")
        return None
