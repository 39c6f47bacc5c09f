"""From tables to a collection: judgments, logs, hubs and the demo."""
