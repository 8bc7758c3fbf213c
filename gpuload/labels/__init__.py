"""What a label may be, and how it becomes classes, tensors and words."""
