test_outcomes.py::test_listed_and_failing: the kernel is missing
test_outcomes.py::test_listed_and_pass*: it was wrong once
