"""The plain HTTP port: health, readiness and metrics."""
