"""Query-independent beliefs about documents, u(d | context)."""
