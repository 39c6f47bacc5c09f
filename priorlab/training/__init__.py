"""Lightning modules, losses and tracking."""
