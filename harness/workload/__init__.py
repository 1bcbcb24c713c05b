"""The steps of workload.yaml."""
