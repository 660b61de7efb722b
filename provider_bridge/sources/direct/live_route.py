"""What the daemon learns of a route while it runs: its API, its models, and whether its calls get through."""

from collections.abc import Callable

import trio

from provider_bridge import apis, journal
from provider_bridge.apis.provider_errors import for_log
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.backoff import Backoff
from provider_bridge.protocol import health
from provider_bridge.protocol.failures import STREAM_FAILED, CallFailed, Failure, failed
from provider_bridge.protocol.health import Problem
from provider_bridge.settings.keys import Keys
from provider_bridge.sources.direct.endpoint import Endpoint, revision_of
from provider_bridge.sources.direct.key_history import KeyHistory
from provider_bridge.sources.direct.recognition import Survey, presumed, survey
from provider_bridge.sources.direct.transport import Transport

_RELIST_SECONDS = 60
_LISTING = Problem(health.LISTING, "Its models are being listed.")
_HELD = Problem(
    health.LISTING_HELD,
    "Only one of its host and its key has changed, so its models are not listed until a call succeeds. "
    "If both are right, run: provider-bridge models --refresh",
)


class LiveRoute:
    """It outlives edits. `update` must be called before anything else.

    `route` is as the settings have it. `called` is in the server's own API if it looks like a server that has one,
    until it has answered that it is not. So no call goes by the other API just because that answer is late.
    """

    def __init__(
        self, transport: Transport, history: KeyHistory, nursery: trio.Nursery, on_change: Callable[[], None]
    ) -> None:
        self.transport = transport
        self.discovered: list[RouteModel] = []
        self.key_failure: Failure | None = None
        self.call_failure: Failure | None = None  # of the last call, if its key or address was to blame
        self.listing_problem: Problem | None = None
        self._history = history
        self._nursery = nursery
        self._on_change = on_change
        self._version: object = None
        self._listed_url: str | None = None
        self._unproven: Endpoint | None = None
        self._has_answered = self._is_ruled_out = False
        self._listing = trio.CancelScope()

    @property
    def has_whole_list(self) -> bool:
        return not self.route.discover or self._listed_url == self.route.base_url

    def update(self, route: Route, keys: Keys, requested: bool) -> None:
        """`requested` means that the user says the files are complete, and wants the models listed now."""
        self.route, self.keys, self.revision = route, keys, revision_of(route, keys.of(route))
        try:
            endpoint, self.key_failure = Endpoint(route, keys), None
        except CallFailed as error:
            endpoint, self.key_failure = None, error.failure
        version = route, self.revision, self.key_failure
        if version == self._version and not requested:
            return
        self._version = version
        self.close()
        self.call_failure = self.listing_problem = self._unproven = None
        self._has_answered = self._is_ruled_out = False
        self._surveying = trio.Lock()
        self.called = self._presumed()

        if endpoint and not requested and self._history.is_half_changed(endpoint):
            self._unproven = endpoint
            self.listing_problem = _HELD if route.discover else None
        elif endpoint:
            self._trust(endpoint)
        # A held route keeps its list, so that there is a model to call.
        if not route.discover or not (self.has_whole_list or self._unproven):
            self.discovered, self._listed_url = [], None

    async def check(self) -> None:
        """Ask now, or wait for an answer that is on its way. If it fails, the call that follows finds out why."""
        is_under_way = self._surveying.locked()
        async with self._surveying:
            if not is_under_way:
                await self._survey()

    def record(self, failure: Failure | None) -> None:
        """A call has ended."""
        if failure and self._blames_route(failure):
            self.call_failure = failure
            if self._is_ruled_out and failure.code == "TRANSPORT":  # another server may come up at its address
                self._is_ruled_out, self.called = False, self._presumed()
                self._on_change()
        elif failure is None:
            self.call_failure, self._has_answered = None, True
            if self._unproven:
                self._trust(self._unproven)

    def close(self) -> None:
        self._listing.cancel()

    def _blames_route(self, failure: Failure) -> bool:
        if failure.code == "HTTP_404":  # once the address has worked, this is about one model
            return not self._has_answered
        return failure.code in ("AUTH", "QUOTA", "TRANSPORT") or failure.code.startswith("HTTP_3")

    def _presumed(self) -> Route:
        return presumed(self.route) or presumed(self.route, self.discovered) or self.route

    @property
    def _needs_list(self) -> bool:
        return self.route.discover or bool(apis.server(self.called.api))

    def _trust(self, endpoint: Endpoint) -> None:
        self._history.add(endpoint)
        self._unproven = None
        if self._needs_list:
            self.listing_problem, self._listing = _LISTING if self.route.discover else None, trio.CancelScope()
            self._nursery.start_soon(self._keep_listing, self._listing)

    async def _keep_listing(self, scope: trio.CancelScope) -> None:
        backoff = Backoff(1, _RELIST_SECONDS)
        with scope:
            while self._needs_list:
                async with self._surveying:
                    if has_listed := await self._survey():
                        backoff.reset()
                await trio.sleep(_RELIST_SECONDS if has_listed else backoff.next_delay())

    async def _survey(self) -> bool:
        version = self._version
        found: Survey | Exception
        try:
            found = await survey(self.transport, self.route, self.keys, self._is_ruled_out)
        except Exception as error:
            found = error
        await trio.lowlevel.checkpoint_if_cancelled()
        if version is not self._version:
            return False
        if isinstance(found, Survey):
            self._listed(found)
        elif self.route.discover:
            self._listing_failed(found)
        return isinstance(found, Survey)

    def _listed(self, found: Survey) -> None:
        self.listing_problem, self._listed_url, self._is_ruled_out = None, self.route.base_url, found.is_ruled_out
        if self.call_failure and self.call_failure.code == "TRANSPORT":
            self.call_failure = None
        if (found.route, found.models) != (self.called, self.discovered):
            self.called, self.discovered = found.route, found.models
            journal.info(f"{health.PROVIDER_PREFIX}{self.route.id}: models listed: {len(found.models)}")
            self._on_change()

    def _listing_failed(self, error: Exception) -> None:
        if not isinstance(error, CallFailed):
            error = failed(STREAM_FAILED, f"Unexpected {type(error).__name__}.")
        if self.listing_problem in (None, _LISTING):
            cause = for_log(error.failure)
            journal.warning(f"{health.PROVIDER_PREFIX}{self.route.id}: Its models could not be listed. {cause}")
        self.listing_problem = Problem(health.LISTING_FAILED, f"Its models could not be listed. {error}")
