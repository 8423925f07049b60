"""Finds the cluster as kubectl does: by a kubeconfig, or else from inside one of its pods."""

import os
from pathlib import Path

from kubernetes.client import ApiClient, Configuration
from kubernetes.config import ConfigException, incluster_config, kube_config

from ..errors import HostError, InputError
from ..text import did_you_mean, quoted

_REMEDY = "Set KUBECONFIG to a file with which `kubectl get jobs` works."


def find_cluster(context: str | None, connections: int) -> tuple[ApiClient, str]:
    """The client, and the namespace that it has by default. There is no default address."""
    settings = Configuration()
    named = os.environ.get("KUBECONFIG")
    files = named or os.path.expanduser("~/.kube/config")
    try:
        if any(os.path.exists(os.path.expanduser(path)) for path in files.split(os.pathsep)):
            namespace = _from_files(files, context, settings)
        elif not (named or context) and incluster_config.SERVICE_HOST_ENV_NAME in os.environ:
            incluster_config.load_incluster_config(settings)
            token = Path(incluster_config.SERVICE_TOKEN_FILENAME)
            namespace = token.with_name("namespace").read_text().strip()
        else:
            raise HostError(f"There is no kubeconfig at {quoted(files, 200)}.", _REMEDY)
    except (HostError, InputError):
        raise
    except Exception as error:  # the client lets its parsers' errors out, which quote the file
        why = str(error) if isinstance(error, ConfigException | OSError) else "it is not valid"
        raise HostError(f"The kubeconfig cannot be used: {why.rstrip('.')}.", _REMEDY) from None
    settings.retries, settings.connection_pool_maxsize = False, connections
    return ApiClient(settings), namespace


def _from_files(files: str, wanted: str | None, settings: Configuration) -> str:
    merged = kube_config.KubeConfigMerger(files).config
    listed = merged.safe_get("contexts") if merged else None
    names = [each["name"] for each in listed or ()]
    if wanted and wanted not in names:
        remedy = f"{did_you_mean(wanted, names)}`kubectl config get-contexts` lists them."
        raise InputError(f"The kubeconfig has no context {quoted(wanted)}.", remedy)
    if not names:
        raise ConfigException("it has no context")
    loader = kube_config.KubeConfigLoader(merged, wanted, config_base_path=None)
    settings.host = ""  # or a cluster with no server would mean this machine
    loader.load_and_set(settings)
    if not settings.host:
        raise ConfigException("its cluster has no server")
    return str(loader.current_context["context"].get("namespace") or "default")
