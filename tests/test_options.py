import pytest

from foothill import OptionError
from foothill._base.options import resolve


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("512MiB", 512 << 20),
        ("2GiB", 2 << 30),
        ("2g", 2 << 30),
        (" 2 GB ", 2 << 30),
        ("1.5Gi", 3 << 29),
        (".5g", 1 << 29),
        ("4194304", 4 << 20),
        ("4_194_304 B", 4 << 20),
        (4 << 20, 4 << 20),
    ],
)
def test_sizes_as_people_type_them(typed, size):
    assert resolve({"memory": typed}).memory == size


@pytest.mark.parametrize(
    ("typed", "chip"),
    [
        ("910b3", "Ascend910B3"),
        ("Ascend 910B3", "Ascend910B3"),
        ("ascend910_9382", "Ascend910_9382"),
        ("A3", "Ascend910_9391"),
        ("310P", "Ascend310P3"),
    ],
)
def test_chips_as_people_type_them(typed, chip):
    assert resolve({"chip": typed}).chip == chip


@pytest.mark.parametrize(
    ("name", "typed", "accepted"),
    [
        *[("memory", bad, "2GiB") for bad in ["64", "-1g", "1,5g", "g", "nan", "9" * 5000, ""]],
        *[("devices", bad, "0 to 16") for bad in ["17", "-1", "1.0", "²", True]],
        ("chip", "Ascend910B", "Ascend910B2"),
        ("races", "yes", "error, warn, off"),
        ("driver", "cuda", "emulator, cann"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_value_names_the_option_and_what_it_accepts(name, typed, accepted):
    with pytest.raises(OptionError, match=f"--{name} must be .*{accepted}"):
        resolve({name: typed})


def test_an_unknown_option_gets_the_list():
    with pytest.raises(OptionError, match=r"no option 'device'.*devices"):
        resolve({"device": 2})


def test_flags_beat_the_environment(monkeypatch):
    monkeypatch.setenv("FOOTHILL_DEVICES", "nonsense")
    monkeypatch.setenv("FOOTHILL_RACES", "WARN\r")
    monkeypatch.setenv("FOOTHILL_MEMORY", "")
    options = resolve({"devices": 0})
    assert (options.devices, options.races, options.memory) == (0, "warn", None)
    with pytest.raises(OptionError, match="FOOTHILL_DEVICES must be"):
        resolve()
