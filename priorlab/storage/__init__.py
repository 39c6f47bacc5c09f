"""Files that priorlab writes: versioned, atomic, and free of pickles."""
