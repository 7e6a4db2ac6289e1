"""The time that a local run holds the device and does nothing with it.

The scripted server's journal says when each start began, listened, and got its first and last request. All else
between one block's last request and the next block's first is lost, except the server's own start and stop.
"""
