"""Which hosts each key has been used with.

Moving a route to another vendor takes an edit to the config file and one to keys.env. Between the two, the route pairs
one vendor's host with the other's key, and the daemon must not be the first to try that.
"""

from provider_bridge.sources.direct.endpoint import Endpoint


class KeyHistory:
    def __init__(self) -> None:
        self._hosts_of_key: dict[str, set[str]] = {}
        self._host_of_route: dict[str, str] = {}

    def add(self, endpoint: Endpoint) -> None:
        if endpoint.key:
            self._hosts_of_key.setdefault(endpoint.key, set()).add(endpoint.host)
            self._host_of_route[endpoint.route.id] = endpoint.host

    def is_half_changed(self, endpoint: Endpoint) -> bool:
        """Whether it has a known key on a new host, or a new key on the route's old host."""
        if not endpoint.key:
            return False
        if hosts := self._hosts_of_key.get(endpoint.key):
            return endpoint.host not in hosts
        return self._host_of_route.get(endpoint.route.id) == endpoint.host
