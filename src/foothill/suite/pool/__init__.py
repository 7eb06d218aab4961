"""Runs cases in other processes, so that no case can take another down with it.

Note [Three processes]
Each slot of the pool has a worker, which imports torch and never uses the device. The worker forks
a process for each test file, which imports that file. That one forks the process that runs cases,
so a fresh one costs a fork and no import. If the import has initialised the device or started a
thread, it cannot fork: it runs the cases itself, and a fresh one costs the import of the file.

Note [Sharing a process]
Even a fork takes ten times as long as a short case, so cases share a process until one dies or
leaves something changed. No list of changes is complete. So a failure counts only if the case was
the first in its process, and otherwise the case runs again in a fresh one.
"""
