def test_left_out():
    raise AssertionError
