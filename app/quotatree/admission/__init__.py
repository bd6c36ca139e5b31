"""The webhook: an HTTP front, and a module for each endpoint under `/validate/`."""
