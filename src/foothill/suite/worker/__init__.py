"""What runs in the processes that the runner starts. See Note [Three processes] in `pool`."""
