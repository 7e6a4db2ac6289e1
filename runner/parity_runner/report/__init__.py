"""Shows a summary to people and to CI systems. Anything that a server said stays plain text in every format."""
