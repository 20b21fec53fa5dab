"""The gateway, a harness's only way to its models: `server` runs in the coordinator, `client` in a worker."""
