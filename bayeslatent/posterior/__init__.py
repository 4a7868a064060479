"""What is made of the draws: alignment, derived quantities and export."""
