"""What takes the place of the native engine and its NPU."""
