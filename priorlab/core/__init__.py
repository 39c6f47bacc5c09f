"""What every other part shares: candidates, the one ordering, errors and components."""
