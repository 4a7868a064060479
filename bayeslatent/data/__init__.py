"""Views, labels and masks, and their reduction to sufficient statistics."""
