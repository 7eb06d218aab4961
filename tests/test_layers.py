"""The check of the C++ layers, on a small tree of its own."""

import check_layers


def test_an_include_may_point_down_through_other_layers_but_not_up_or_aside(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "add_layer(low LINKS c10)\nadd_layer(mid/a USES low)\nadd_layer(mid/b USES low)\n"
        "add_layer(top\n  USES mid/a LINKS torch_cpu)\n"
    )
    includes = {
        "top/deep/fine.cpp": ["top/x.h", "mid/a/x.h", "low/x.h"],
        "low/up.h": ["top/x.h"],
        "mid/a/aside.cpp": ["mid/b/x.h"],
        "mid/loose.cpp": [],
    }
    for name, headers in includes.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(f'#include "{each}"\n' for each in headers))
    culprits = [message.split()[0] for message in check_layers.violations(tmp_path)]
    assert culprits == ["csrc/low/up.h", "csrc/mid/a/aside.cpp", "csrc/mid/loose.cpp"]
