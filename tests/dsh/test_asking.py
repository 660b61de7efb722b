"""What `ask` does while DSH's models are not known."""

from tests.support.bridge import eventually, route


def test_ask_names_a_stopped_dsh_and_completes_no_name(bridge, attached, endpoint):
    bridge.configure({"p": route(endpoint.url, models=[{"id": "mine"}])}).client.reload()
    assert bridge.run("ask", "-m", "mine", "Hello").returncode == 0
    attached.kill()
    eventually(lambda: bridge.services()["dsh"].state == "off")
    for name in ("mine", "a/m"):
        refused = bridge.run("ask", "-m", name, "Hello")
        assert (refused.returncode, "dsh: DSH has stopped. Start it again" in refused.stderr) == (1, True)
