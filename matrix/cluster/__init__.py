"""Probes cells as Kubernetes Jobs. The local Docker engine builds their images."""
