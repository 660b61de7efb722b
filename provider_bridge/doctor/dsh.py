"""The bundle in DSH's profiles, and the link from a running DSH."""

from collections.abc import Iterator

from provider_bridge.findings import Finding, fault, ok, warning
from provider_bridge.protocol.health import Health, Service
from provider_bridge.service import bundle, dsh_profiles
from provider_bridge.service.dsh_profiles import Profile
from provider_bridge.service.target import Target
from provider_bridge.settings import paths

_PATCH = "cordis.patch.yml"


def check(target: Target, health: Health | None) -> Iterator[Finding]:
    if removal := dsh_profiles.removal_of_original():
        message = f"DSH still has the original plugin, {dsh_profiles.ORIGINAL_PLUGIN}. By default both use one socket."
        yield warning("dsh", message, removal)

    link = next((part for part in health.services if part.name == "dsh"), None) if health else None
    is_attached = link is not None and link.state != "off"
    profiles = dsh_profiles.having(bundle.PACKAGE)
    ours = [profile for profile in profiles if _is_for(profile, target.socket_path())]
    for profile in profiles:
        install = target.command("install", "--profile", profile.name)
        if not profile.bundle_folder().is_dir():
            yield fault(
                "dsh", f"The profile {profile.name} links to {profile.bundle_folder()}, which is gone.", install
            )
        elif profile not in ours:
            if not (ours or is_attached):  # or else it is for a second daemon, or an overlay names the socket
                yield fault("dsh", f"The bundle in the profile {profile.name} is for another socket.", install)
        elif bundle.outdated_files(profile.bundle_folder(), target.socket_path()).keys() - {_PATCH}:
            yield warning("dsh", f"The bundle in the profile {profile.name} is not this release's.", install)

    if health and link and is_attached:
        yield _check_link(target, link, health.version)
    elif ours and health:
        message = f"The profile {ours[0].name} has the bundle, but DSH is not attached. Start or restart it."
        yield fault("dsh", message, ours[0].boot_command())
    elif ours:
        yield ok("dsh", f"The profile {ours[0].name} has the bundle.")
    elif not profiles:
        yield ok("dsh", f"Not in use: no profile in {paths.dsh_home()} has the bundle.")


def _is_for(profile: Profile, socket_path: str) -> bool:
    try:
        patch = (profile.bundle_folder() / _PATCH).read_bytes()
    except OSError:
        return False
    is_from_git = b"!!js dshHomePath(" in patch
    return patch == bundle.bundle_files(socket_path)[_PATCH] or (is_from_git and socket_path == paths.default_socket())


def _check_link(target: Target, link: Service, daemon_version: str) -> Finding:
    install = target.command("install")
    if link.code == "DSH_UNRESPONSIVE":
        return fault("dsh", link.detail or "", "pgrep -af dsh")
    if link.code == "DSH_ALREADY_ATTACHED":
        return fault("dsh", f"{link.detail} Or find it, and stop it.", "pgrep -af dsh")
    if link.state != "ready":
        return fault("dsh", f"{link.detail} Renew the bundle, and restart DSH.", install)
    version = link.version or "unknown"
    if version != daemon_version:
        message = f"DSH runs bundle {version}, and the daemon is {daemon_version}. Renew both, and restart DSH."
        return fault("dsh", message, install)
    return ok("dsh", f"Attached: {link.detail}.")
