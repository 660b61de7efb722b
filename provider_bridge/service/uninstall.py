"""`uninstall`. It reads no settings, so broken ones do not stand in its way."""

import os
import shlex
import shutil
from functools import partial
from itertools import count

from provider_bridge.service import bundle, dsh_profiles, systemctl, unit
from provider_bridge.service.dsh_profiles import Profile
from provider_bridge.service.worklog import Worklog
from provider_bridge.settings import paths


def uninstall(profile: str | None, work: Worklog) -> None:
    with work.part():
        _remove_service(work)
    for linked in [Profile(profile)] if profile else dsh_profiles.set_up_by_install():
        with work.part():
            _remove_from_profile(linked, work)
    work.say(f"Settings and keys stay in {paths.config_dir()}, and usage in {paths.state_dir()}")
    # Nothing records which hosts load the adapter from a bundle, and their engines would fail without the file.
    if folders := sorted(map(str, paths.state_dir().glob("bundle-*"))):
        work.advise(
            "If `host connect` gave a Libre WebUI the dsh-native row, take that out. Then the bundle can go:",
            shlex.join(["rm", "-r", *folders]),
        )


def _remove_service(work: Worklog) -> None:
    installed, path = unit.installed(), unit.path()
    if not installed.is_ours:
        foreign = f"{path} is not a file that provider-bridge wrote, so it stays"
        work.say(foreign if installed.condition == "foreign" else "No service is installed")
        return
    state = systemctl.state()
    if state:
        work.run(systemctl.command("stop", unit.NAME))
        if state.has_failed:
            work.run(systemctl.command("reset-failed", unit.NAME))
        work.run(systemctl.command("disable", unit.NAME))
    else:
        if (link := path.parent / "default.target.wants" / unit.NAME).is_symlink():
            work.do(f"remove {link}", link.unlink)
        stopping = shlex.join(systemctl.command("stop", unit.NAME))
        work.advise("No systemd user manager answers. If the service runs in a login session, stop it there:", stopping)

    if installed.condition == "edited":
        copy = next(name for number in count(1) if not os.path.lexists(name := f"{path}.edited-{number}"))
        work.do(f"keep the unit, which has been edited, as {copy}", partial(path.rename, copy))
    else:
        work.do(f"remove {path}", path.unlink)
    if state:
        work.run(systemctl.command("daemon-reload"))


def _remove_from_profile(profile: Profile, work: Worklog) -> None:
    removal = profile.plugin_command("remove", bundle.PACKAGE)
    if not profile.has(bundle.PACKAGE):
        work.say(f"DSH's profile {profile.name} does not have the bundle")
    elif shutil.which("dsh"):
        work.run(removal)
        work.advise(f"Restart DSH's profile {profile.name}, if it is running.")
    else:
        work.advise("dsh is not on the PATH. To take the bundle out of DSH, run:", shlex.join(removal))
