"""PyTerrier, OpenSearch and Ray."""
