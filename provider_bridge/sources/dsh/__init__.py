"""The models of a running DSH, lent by the plugin in bundle_template/."""
