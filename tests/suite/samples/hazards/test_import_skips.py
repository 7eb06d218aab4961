import unittest

raise unittest.SkipTest("no such library")
