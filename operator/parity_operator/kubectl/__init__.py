"""`kubectl parity`: the commands that a user runs against a cluster, with their own permissions."""
