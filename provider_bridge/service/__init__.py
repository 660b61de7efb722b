"""Installing the bridge: the systemd unit, and the bundle in DSH's profiles."""
