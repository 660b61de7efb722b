"""Putting the bridge to work: the DSH bundle, the systemd unit, the host documents, and finding faults."""
