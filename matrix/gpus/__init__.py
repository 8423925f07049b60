"""The GPUs of a host: what NVML says of them, and which of them the user names."""
