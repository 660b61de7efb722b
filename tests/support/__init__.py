"""What the tests, the benchmark and the soak share: a scripted endpoint, a real daemon, a strict host."""
