from provider_bridge.cli import main

main()
