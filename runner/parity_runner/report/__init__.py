"""Shows a summary to people and to CI systems.

Text that came from a server stays plain text in every format. A summary from a later release may hold reasons, kinds,
metrics and outcomes that this one does not know, and those are shown as they are.
"""
