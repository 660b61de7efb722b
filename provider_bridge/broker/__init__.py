"""The one place that knows the catalog, generations, admission, deadlines, cancellation and accounting."""
