"""Where work runs. Only this package imports Ray."""
