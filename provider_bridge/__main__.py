"""The program's entry point."""

import gc


def main() -> None:
    # A command keeps nearly all that it makes, so looking for garbage, as it runs and at its exit, would only add a
    # third to its time. `serve` turns the collector on again.
    gc.disable()
    from provider_bridge import cli

    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
