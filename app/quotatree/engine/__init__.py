"""Every rule that a verdict rests on. It does no I/O and reads no clock.

`Engine.handle` takes an event with the time, and returns effects for its caller to perform. The
service's shell performs them on a cluster, and the simulator on a model of one.
"""
