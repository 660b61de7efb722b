autoInstallPeers: false
