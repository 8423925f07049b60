from support.fixtures import dockerd, rig, tiny_index  # noqa: F401
