"""The bridge's own API, whose JSON is the request and the chunks as they are. Libre WebUI and frames speak it."""
