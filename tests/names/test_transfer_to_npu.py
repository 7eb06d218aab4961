"""Each name that the vendor's `transfer_to_npu` changes. One process checks them all."""

from pathlib import Path


def test_name_by_name(python):
    python(Path(__file__).with_name("transferred_script.py").read_text(), ["--devices", "2"])
