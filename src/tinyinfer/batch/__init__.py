"""Runs a model on many files, and survives a kill.

`listing` finds the files, and `folder` says which of them still lack a result. A `Worker`, here or in each
of Ray's actors, turns those into outcomes. Only the process that was started writes, so both ways give the
same output.
"""
