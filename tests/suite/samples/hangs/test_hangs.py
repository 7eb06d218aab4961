import signal
import time


def wait_here():
    time.sleep(600)


def test_1_hangs():
    wait_here()


def test_2_hangs_deaf_to_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    wait_here()


def test_3_passes():
    pass
