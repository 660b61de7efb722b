"""Real files, on trio's mock clock."""

import resource

import pytest
import trio

from provider_bridge.errors import SettingsError
from provider_bridge.settings import switch, watching
from provider_bridge.settings.reload import LiveSettings
from provider_bridge.settings.watching import stamp
from tests.settings.samples import with_route


def keyed(keys="", **route):
    return with_route(f"{keys}\napiKeyEnv: K", **route)


def key(live):
    return live.keys.of(live.current.routes["p"])


def pair(live):
    return live.current.routes["p"].base_url, key(live)


@pytest.fixture
def changes():
    return []


@pytest.fixture
async def mock_ages(bridge, nursery, monkeypatch):
    """Files age by the mock clock."""
    changed_at = {}

    async def observe(path):
        while True:
            seen, changed_at[path] = stamp(path), trio.current_time()
            while stamp(path) == seen:
                await trio.sleep(0.02)

    for file in (bridge.config_file, bridge.keys_file):
        nursery.start_soon(observe, str(file))
    monkeypatch.setattr(watching, "age", lambda path: trio.current_time() - changed_at[path])


@pytest.fixture
async def live(bridge, changes, nursery, mock_ages):
    bridge.set_keys(K="first").config_file.write_text(keyed())
    live = LiveSettings(None, None)
    nursery.start_soon(live.watch, lambda requested: changes.append(live.current))
    await trio.sleep(9.01)  # just after a poll, the worst moment for an edit
    assert (changes, live.health()) == ([], None)
    return live


async def test_edits_apply_within_two_seconds_and_once(autojump_clock, bridge, live, changes):
    bridge.set_keys(K="second").config_file.write_text(keyed(url="http://new"))
    await trio.sleep(1.6)
    assert (live.current.routes["p"].base_url, key(live)) == ("http://new", "second")
    await trio.sleep(10)
    assert changes == [live.current]


@pytest.mark.parametrize("start", [0, 0.5, 1.43])
async def test_a_half_written_file_applies_nothing(autojump_clock, bridge, live, changes, start):
    before = live.current
    await trio.sleep(start)
    for step in (
        bridge.config_file.unlink,
        bridge.config_file.touch,
        lambda: bridge.config_file.write_text("model:\n"),
    ):
        step()
        await trio.sleep(1.1)
    bridge.config_file.write_text(keyed())
    await trio.sleep(5)
    assert changes == [before]


async def test_a_broken_edit_keeps_the_last_good_settings(autojump_clock, bridge, live, changes):
    before = live.current
    bridge.config_file.write_text("model:\n\troute: p\n")
    await trio.sleep(2)
    assert changes == [before]
    assert f"{bridge.config_file}:2: a tab" in live.health().detail

    switch.turn(False)
    live.read_switch()
    assert not live.current.enabled

    bridge.config_file.write_text("")
    await trio.sleep(2)
    assert (live.health(), live.current.routes, live.current.enabled) == (None, {}, False)


async def test_a_new_socket_needs_a_restart(autojump_clock, bridge, live):
    bridge.config_file.write_text("nativeProvider: {socketPath: /new/llm.sock}\ntrace: true")
    await trio.sleep(2)
    assert (live.current.socket_path, live.current.trace) == (bridge.socket, True)
    assert "needs a restart" in live.health().detail
    bridge.config_file.write_text("")
    await trio.sleep(2)
    assert live.health() is None


async def test_a_refused_key_file_shows_in_health(autojump_clock, bridge, live, changes):
    bridge.keys_file.chmod(0o644)
    await trio.sleep(2)
    assert (len(changes), key(live)) == (1, "first")
    assert "not private" in live.health().detail


async def test_an_edit_made_while_descriptors_are_used_up_applies_afterwards(autojump_clock, bridge, live):
    bridge.set_keys(K="second").config_file.write_text(keyed(url="http://new"))
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, usual[1]))
    try:
        live.reload()
        await trio.sleep(5)
        assert (key(live), live.health()) == ("first", None)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    await trio.sleep(2)
    assert (live.current.routes["p"].base_url, key(live)) == ("http://new", "second")


async def test_reload_does_not_wait(autojump_clock, bridge, live, changes):
    bridge.set_keys(K="second").config_file.write_text("trace: true")
    live.reload()
    assert (live.current.trace, live.keys.get("K")) == (True, "second")
    await trio.sleep(5)
    assert len(changes) == 1


async def test_a_pin_beats_the_switch_until_it_is_removed(autojump_clock, bridge, live):
    switch.turn(False)
    for text, enabled in (("features: {enabled: true}", True), ("", False)):
        bridge.config_file.write_text(text)
        await trio.sleep(2)
        assert live.current.enabled == enabled


async def test_a_link_that_is_pointed_elsewhere(autojump_clock, bridge, live):
    for number in (1, 2):
        (target := bridge.home / f"{number}.yml").write_text(f"nativeProvider: {{maxConcurrentRequests: {number}}}")
        bridge.config_file.unlink()
        bridge.config_file.symlink_to(target)
        await trio.sleep(2)
        assert live.current.max_concurrent == number


@pytest.mark.parametrize("mistake", ["displayname: P", "api: openai-completion"])
async def test_a_mistake_in_a_route_keeps_its_last_good_version(autojump_clock, bridge, live, mistake):
    before = live.current.routes
    for trace in (True, False):
        bridge.config_file.write_text(keyed(mistake) + f"    new: {{}}\ntrace: {trace}")
        await trio.sleep(2)
        assert (live.current.routes, list(live.current.skipped_routes), live.current.trace) == (before, ["new"], trace)
        assert f"{bridge.config_file}:6: " in live.health().detail
    bridge.config_file.write_text(with_route("displayName: P"))
    await trio.sleep(2)
    assert (live.current.routes["p"].display_name, live.health()) == ("P", None)


async def test_a_route_that_is_given_another_api_is_let_go(autojump_clock, bridge, live):
    bridge.config_file.write_text(with_route("api: bedrock-converse-stream"))
    await trio.sleep(2)
    assert (live.current.routes, list(live.current.skipped_routes)) == ({}, ["p"])


@pytest.mark.parametrize("gap", [0, 0.6, 1.1])
@pytest.mark.parametrize("order", [1, -1])
async def test_a_new_host_and_its_key_apply_together(autojump_clock, bridge, live, nursery, order, gap):
    pairs = set()

    async def sample():
        while True:
            pairs.add(pair(live))
            await trio.sleep(0.01)

    nursery.start_soon(sample)
    await trio.sleep(1)
    for edit in [lambda: bridge.set_keys(K="second"), lambda: bridge.config_file.write_text(keyed(url="http://new"))][
        ::order
    ]:
        edit()
        await trio.sleep(gap)
    await trio.sleep(3)
    assert pairs == {("http://127.0.0.1:9/v1", "first"), ("http://new", "second")}


@pytest.mark.parametrize("mistake", ["displayname: P", "\tx: y"])
async def test_a_route_that_keeps_its_last_good_version_keeps_its_key(autojump_clock, bridge, live, mistake):
    route = live.current.routes["p"]
    bridge.set_keys(K="second").config_file.write_text(keyed(mistake, url="http://new"))
    live.reload()
    assert (live.current.routes["p"], live.keys.to_send(route), live.health().code) == (route, "first", "EDIT_REJECTED")

    bridge.set_keys()
    live.reload()
    assert live.keys.to_send(route) is None
    bridge.set_keys(K="second")
    live.reload()
    with pytest.raises(SettingsError, match="not used until the config file is fixed"):
        live.keys.to_send(route)

    bridge.config_file.write_text(keyed(url="http://new"))
    live.reload()
    assert pair(live) == ("http://new", "second")


@pytest.mark.parametrize("broken", [b"K: new", b"export K='new", b"K new", b"K=caf\xe9"])
async def test_a_key_outlives_its_broken_line_only_for_its_own_host(autojump_clock, bridge, live, broken):
    bridge.keys_file.write_bytes(broken)
    live.reload()
    assert live.keys.to_send(live.current.routes["p"]) == "first"
    assert live.health().detail.endswith("(the last good value of K is still sent)")

    bridge.config_file.write_text(keyed(url="http://new"))
    live.reload()
    assert (key(live), "still sent" in live.health().detail) == (None, False)
