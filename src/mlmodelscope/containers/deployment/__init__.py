"""Runs built images on Docker Swarm or Kubernetes, behind HAProxy."""
