"""Code that every layer may use. It knows nothing about experiments."""
