"""The `model` section: which direct routes there are, and how its own keys apply to one of them."""

from provider_bridge.apis.routes import Route, is_openai
from provider_bridge.settings import deepseek
from provider_bridge.settings.masking import masked, masked_model
from provider_bridge.settings.routes import OtherApi, Unservable, read_route
from provider_bridge.settings.values import Value, near_miss, nearest
from provider_bridge.settings.variables import overridden

KEYS = ("provider", "route", "model", "baseUrl", "apiKeyEnv", "providers")
MODES = ("libre-webui", "pi-ai", "deepseek", "none")


class Providers:
    def __init__(self, section: Value) -> None:
        mode, route, model = (overridden(section[key]) for key in ("provider", "route", "model"))
        self._url = overridden(section["baseUrl"])
        self._key = overridden(section["apiKeyEnv"])
        self._key.variable_name()  # a pasted key is a mistake even where no route uses it

        self.mode = mode.choice(MODES)
        self.default_route = route.label() or (deepseek.ROUTE if self.mode == "deepseek" else None)
        self.default_model = model.label()
        self.routes: dict[str, Route] = {}
        self.skipped: dict[str, str] = {}
        self.for_dsh: set[str] = set()
        self.warnings: list[str] = []
        self.sources = [mode, route, model]  # every value that took effect

        declared = section["providers"].mapping()
        if self.mode == "none":
            return
        for entry in declared.values():
            self._add_declared(entry)
        if self.mode == "deepseek" and self.default_route:
            self._add_deepseek(self.default_route, declared)
        self._warn_of_default_route(route)
        self._warn_of_route_in_model(model, declared)

    def _add_declared(self, entry: Value) -> None:
        route_id = entry.key()
        url, key = entry["baseURL"], entry["apiKeyEnv"]
        if route_id == self.default_route:
            url = self._url if self._url.given else url
            key = key if key.given else self._key
        try:
            self.routes[route_id] = read_route(route_id, entry, url, key)
        except Unservable as cause:
            self.skipped[route_id] = str(cause)
            if isinstance(cause, OtherApi):
                self.for_dsh.add(route_id)
            return
        self._warn_of_unused_effort(entry["reasoning"], self.routes[route_id])
        self.sources += [entry, *entry.mapping().values(), *entry["compat"].mapping().values()]
        self.sources += [*entry["headers"].mapping().values(), *entry["extraBody"].mapping().values()]
        self.sources += entry["models"].array()
        self._note_origins(route_id, url, key)

    def _add_deepseek(self, route_id: str, declared: dict[str, Value]) -> None:
        if route_id in declared:
            raise declared[route_id].error(
                "has the name that `provider: deepseek` gives the official API; "
                "rename it, change model.route, or set `provider: pi-ai`"
            )
        url = deepseek.endpoint(self._url)
        self.routes[route_id] = deepseek.official_route(route_id, url, self._key, self.default_model)
        self._note_origins(route_id, url, self._key)

    def _note_origins(self, route_id: str, url: Value, key: Value) -> None:
        for name, source in (("baseURL", url), ("apiKeyEnv", key)):
            self.sources.append(Value(source.origin, ("model", "providers", route_id, name), source.content))

    def _warn_of_default_route(self, named: Value) -> None:
        route_id = self.default_route or ""
        if route := self.routes.get(route_id):
            # The host's example config file has this line, so it is easily left behind.
            if route.api_key_env == self._key.text() == "OPENAI_API_KEY" and not is_openai(route.base_url):
                self.warnings.append(self._key.remark("sends OPENAI_API_KEY to an endpoint that is not OpenAI's"))
        elif route_id not in self.skipped:
            # A name unlike any route's may be the host's own, or a provider in DSH.
            if route_id and (meant := near_miss(route_id, self.routes)):
                self.warnings.append(named.remark(f"names none of model.providers; did you mean `{masked(meant)}`?"))
            if self._url.given:
                self.warnings.append(self._url.remark("has no effect: model.route names none of model.providers"))

    def _warn_of_unused_effort(self, effort: Value, route: Route) -> None:
        levels = {level for model in route.models for level in model.reasoning_efforts}
        if (level := effort.text()) and level not in {*levels, "off"}:
            hint = f"; did you mean `{masked(meant)}`?" if (meant := nearest(level, levels)) else ""
            self.warnings.append(effort.remark(f"has no effect: no model has it among its reasoningEfforts{hint}"))

    def _warn_of_route_in_model(self, model: Value, declared: dict[str, Value]) -> None:
        """Warn if `model` is written as `route/model`, unless that is a model's own id, as openrouter/auto is."""
        name = self.default_model or ""
        listed = {route.id: {entry.id for entry in route.models} for route in self.routes.values()}
        if any(name in models for route_id, models in listed.items() if route_id in declared):
            return
        for route_id, models in listed.items():
            rest = name.removeprefix(f"{route_id}/")
            if rest != name and (rest in models or not self.default_route):
                apart = f"`route: {masked(route_id)}` and `model: {masked_model(rest)}`"
                self.warnings.append(model.remark(f"starts with a route's id; write them apart, as {apart}"))
