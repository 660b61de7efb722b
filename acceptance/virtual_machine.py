"""An emulated Debian 12 machine with a live systemd user manager, the product installed, and no network.

A user manager does not start in most containers, but does here. Building the image needs root, mmdebstrap and
e2fsprogs, and running it needs qemu-system-x86. Commands reach the machine over a serial line.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from acceptance import installing
from tests.support.bridge import ROOT

PROGRAMS = ("qemu-system-x86_64", "mmdebstrap", "mkfs.ext4")

_PACKAGES = "linux-image-cloud-amd64,systemd,systemd-sysv,udev,dbus-user-session,libpam-systemd,procps,python3"
_SITE = "/usr/local/lib/python3.11/dist-packages"  # the second disk, made afresh for each run
_SECONDS = 1800  # for a whole run

# Runs each line as a shell command, in a login session of the user.
_AGENT = """
import json, subprocess, tty
with open("/dev/ttyS1", "rb") as commands, open("/dev/ttyS1", "w") as answers:
    tty.setraw(commands)
    print("ready", file=answers, flush=True)
    for line in commands:
        done = subprocess.run(json.loads(line), shell=True, input="", capture_output=True, text=True)
        print(json.dumps([done.returncode, done.stdout, done.stderr]), file=answers, flush=True)
"""

_CUSTOMIZING = f"""
useradd --create-home --uid 1000 --groups dialout,systemd-journal user
mkdir -p /var/lib/systemd/linger {_SITE}
touch /var/lib/systemd/linger/user
echo '127.0.0.1 localhost' > /etc/hosts
echo '/dev/vdb {_SITE} ext4 ro' > /etc/fstab
printf '#!/usr/bin/python3\\nfrom provider_bridge.cli import main\\nmain()\\n' > /usr/local/bin/provider-bridge
chmod 755 /usr/local/bin/provider-bridge
cat > /etc/systemd/system/agent.service <<UNIT
[Unit]
Wants=user@1000.service
After=user@1000.service
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
User=user
PAMName=login
WorkingDirectory=~
ExecStart=python3 -m agent
UNIT
"""


class Machine:
    def __init__(self, emulator):
        self._emulator = emulator

    def run(self, command):
        print(json.dumps(command), file=self._emulator.stdin, flush=True)
        return subprocess.CompletedProcess(command, *json.loads(self._emulator.stdout.readline()))


@contextmanager
def booted(scratch):
    """The image is left as it was: the machine's writes end with it."""
    image = _image()
    command = ["timeout", str(_SECONDS), "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "1536"]
    command += ["-nic", "none", "-display", "none", "-no-reboot", "-snapshot"]
    command += ["-serial", f"file:{scratch}/console.log", "-serial", "stdio"]
    for disk in (image / "disk", _product_disk(scratch)):
        command += ["-drive", f"file={disk},format=raw,if=virtio"]
    command += ["-kernel", image / "vmlinuz", "-initrd", image / "initrd.img"]
    command += ["-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.wants=agent.service"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as emulator:
        try:
            assert emulator.stdout.readline() == "ready\n", (scratch / "console.log").read_text()
            yield Machine(emulator)
        finally:
            emulator.terminate()


def can_run():
    return os.geteuid() == 0 and all(map(shutil.which, PROGRAMS))


def _image():
    return installing.install(
        "debian",
        [
            "mmdebstrap",
            "--quiet",
            "--variant=apt",
            "--architectures=amd64",
            f"--include={_PACKAGES}",
            "bookworm",
            "root",
        ],
        ["chroot", "root", "sh", "-ec", _CUSTOMIZING],
        ["mkfs.ext4", "-q", "-d", "root", "disk", "2G"],
        ["cp", "--dereference", "root/vmlinuz", "root/initrd.img", "."],
        ["rm", "-r", "--one-file-system", "root"],
    )


def _product_disk(scratch):
    """The checkout as pip installs it, the scripted endpoint, and the agent."""
    site = scratch / "site"
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", scratch, ROOT], check=True)
    options = ["--target", site, "--python-version", "3.11", "--only-binary", ":all:"]
    subprocess.run([*pip, "install", *options, *scratch.glob("*.whl")], check=True)
    for folder in ("tests/support", "tests/data"):
        shutil.copytree(ROOT / folder, site / folder)
    (site / "agent.py").write_text(_AGENT)
    subprocess.run(["mkfs.ext4", "-q", "-d", site, scratch / "product", "500M"], check=True)
    return scratch / "product"
