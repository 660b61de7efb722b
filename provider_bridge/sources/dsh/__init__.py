"""The models of a running DSH, exposed by the plugin in bundle_template/."""
