"""What an object costs, by the arithmetic of Kubernetes' own quotas."""
