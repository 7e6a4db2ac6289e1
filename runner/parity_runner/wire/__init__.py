"""HTTP and server-sent events, as a measuring client needs them."""
