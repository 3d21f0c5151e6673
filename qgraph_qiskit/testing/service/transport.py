"""A `requests` transport that hands each request to the double, in this process."""

import io
import json
from collections.abc import Callable
from http.client import responses
from typing import Any, Literal
from urllib.parse import parse_qs, urlsplit

from qiskit_ibm_runtime.api.client import RuntimeClient
from requests import PreparedRequest, Response, exceptions
from requests.adapters import BaseAdapter
from requests.auth import AuthBase
from urllib3 import HTTPResponse, Retry
from urllib3.exceptions import MaxRetryError, ProtocolError

from qgraph_qiskit.testing.service.api import Api, Refusal, Request, route

Fault = int | Literal["drop"] | BaseException | Callable[[], object]

# No real transport takes this scheme, so a connection that was not diverted goes nowhere.
_SCHEME = "http+double://"
URL = f"{_SCHEME}double.invalid"


def divert(client: RuntimeClient, api: Api) -> RuntimeClient:
    """Lead one of the client's connections to the double, keeping its policy of retries."""
    session = client._session
    if _SCHEME not in session.adapters:
        transport = Transport(api, session.adapters["https://"].max_retries)
        session.adapters.clear()
        session.mount(_SCHEME, transport)
        session.auth = _Login(session.auth.crn)
        session.trust_env = False
    return client


class _Login(AuthBase):
    """Names the instance, as the client's own does, but asks nobody for a token."""

    def __init__(self, crn: str) -> None:
        self.crn = crn

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Service-CRN"] = self.crn
        return request


class Transport(BaseAdapter):
    """Answers from `api`, and asks the client's `retries` what to do when that goes wrong."""

    def __init__(self, api: Api, retries: Retry) -> None:
        super().__init__()
        self._api, self._retries = api, retries

    def send(self, request: PreparedRequest, *args: Any, **options: Any) -> Response:
        retries, method, url = self._retries, str(request.method), request.url
        while True:
            try:
                try:
                    status, text = self._exchange(request)
                except ProtocolError as error:
                    retries = retries.increment(method, url, error=error)
                    continue
                if not retries.is_retry(method, status):
                    return _response(request, status, text)
                retries = retries.increment(method, url, HTTPResponse(status=status))
            except (MaxRetryError, ProtocolError) as error:
                dropped = isinstance(getattr(error, "reason", error), ProtocolError)
                kind = exceptions.ConnectionError if dropped else exceptions.RetryError
                raise kind(error, request=request) from error

    def close(self) -> None:
        """There is nothing to close."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "Transport":
        """A copy of a backend speaks to the same service."""
        return self

    def _exchange(self, request: PreparedRequest) -> tuple[int, str]:
        url = urlsplit(str(request.url))
        try:
            call, name = route(str(request.method), url.path.removeprefix("/api/v1"))
            self._api.requests[call] += 1
            self._strike(call, after=False)
            instance = self._api.instance_of(str(request.headers["Service-CRN"]))
            body = json.loads(request.body or "{}")  # type: ignore[arg-type]
            answer = getattr(self._api, call)(Request(instance, name, parse_qs(url.query), body))
            self._strike(call, after=True)
        except Refusal as refusal:
            status, message = refusal.args
            return status, json.dumps({"errors": [{"message": message}]})
        if answer is None:
            return 204, ""
        return 200, answer if isinstance(answer, str) else json.dumps(answer)

    def _strike(self, call: str, *, after: bool) -> None:
        pending = self._api.faults[call, after]
        fault = pending.popleft() if pending else None
        if isinstance(fault, int):
            raise Refusal(fault, "Injected.")
        if fault == "drop":
            raise ProtocolError("Connection aborted.", ConnectionResetError("Connection reset"))
        if isinstance(fault, BaseException):
            raise fault
        if fault is not None:
            fault()


def _response(request: PreparedRequest, status: int, text: str) -> Response:
    response = Response()
    response.request, response.url = request, str(request.url)
    response.status_code, response.reason = status, responses.get(status, "")
    response.raw, response.encoding = io.BytesIO(text.encode()), "utf-8"
    return response
