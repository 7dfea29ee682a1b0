"""Which earlier request each one should have continued, and why it did not."""
