"""How the device joins Triton: its driver, its patches, and what stays as it was."""

import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

from foothill import _C
from foothill.triton import self_check, versions

EXAMPLE = Path(__file__).parents[2] / "examples" / "triton_add.py"


@triton.jit
def fill(out, n, value: tl.constexpr, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, value, mask=at < n)


def test_the_driver_describes_the_chip():
    from triton.backends import backends

    assert [name for name, backend in backends.items() if backend.driver.is_active()] == ["ascend"]
    driver, card = triton.runtime.driver.active, torch.npu.get_device_properties()
    properties = driver.utils.get_device_properties(0)
    assert properties["num_aicore"] == card.cube_core_num
    assert properties["num_vectorcore"] == card.vector_core_num
    assert driver.get_current_target().backend == "npu"
    with torch.npu.device(1):
        assert driver.get_active_torch_device() == torch.device("npu:1")


def test_asking_for_the_target_leaves_the_process_free_to_fork(python):
    source = """
        import torch, triton
        print(triton.runtime.driver.active.get_current_target().arch, torch.npu.is_initialized())
    """
    assert python(source, ["--chip", "910B3"]).stdout == "Ascend910B3 False\n"


def test_a_kernel_can_be_inspected_and_warmed_up():
    @triton.jit
    def kernel(x, n: tl.constexpr):
        block = tl.extra.cann.extension.sort(tl.load(x + tl.arange(0, n)))
        tl.store(x + tl.arange(0, n), tl.extra.cann.libdevice.nearbyint(block))

    assert isinstance(kernel, triton.JITFunction) and kernel.cache_key
    binder = kernel.device_caches[0][-1]
    x = torch.tensor([2.2, 0.9]).npu()
    assert binder(x, 2)[1][0][0] == "*fp32"
    before = _C.task_count()
    warmed = kernel.warmup(torch.float32, 2, grid=(1,))
    assert _C.task_count() == before
    warmed[(1, 1, 1)](x, 2)
    assert x.tolist() == [1, 2]


def test_autotuning_takes_the_first_configuration_and_runs_once():
    configs = [triton.Config({"block": block, "multibuffer": True}) for block in (6, 32)]
    tuned = triton.autotune(configs, key=["n"])(
        triton.heuristics({"value": lambda a: a["n"]})(fill)
    )
    out = torch.zeros(20).npu()
    before = _C.task_count()
    tuned[lambda meta: (triton.cdiv(20, meta["block"]),)](out, 20)
    assert _C.task_count() == before + 1
    assert tuned.best_config is configs[0] and out.tolist() == [20] * 20


@pytest.fixture
def untested(monkeypatch):
    versions.launcher()
    monkeypatch.setattr(triton, "__version__", "9.9.9")
    versions.launcher.cache_clear()
    yield
    versions.launcher.cache_clear()


def test_an_untested_version_that_works_gets_a_warning(untested):
    out = torch.zeros(4).npu()
    with pytest.warns(UserWarning, match="and not 9.9.9. It passed a short check"):
        fill[(1,)](out, 4, 1, 4)
    assert out.all()


def test_an_untested_version_that_miscounts_is_refused(untested, monkeypatch):
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def reshape_without_transposing(self, block, order):
        return TensorHandle(block.data.reshape(block.data.shape[::-1]), block.dtype)

    self_check.run()
    monkeypatch.setattr(InterpreterBuilder, "create_trans", reshape_without_transposing)
    with pytest.raises(RuntimeError, match=r"not 9\.9\.9, which fails its check"):
        fill[(1,)](torch.zeros(4).npu(), 4, 1, 4)


@pytest.mark.parametrize("variables", [{}, {"TRITON_INTERPRET": "1"}], ids=["plain", "interpret"])
def test_the_example(command, variables):
    run = [sys.executable, "-m", "foothill", "run", "--", sys.executable, EXAMPLE]
    if variables:
        result = command(*run, "--overrun", env=variables, check=False)
        assert f"add loads outside `x`, at {EXAMPLE}:14." in result.stderr
    else:
        assert command(*run).stdout == "equal to PyTorch's sum: True\n"


def test_nothing_loads_early_and_every_change_is_in_the_registry(python):
    python(
        """
        import sys, pkgutil, importlib, torch, triton, triton.runtime.interpreter

        def attributes():
            modules = [m for name, m in sys.modules.items() if name.split(".")[0] == "triton"]
            owners = {m.__name__: m for m in modules if m.__name__.startswith("triton")}
            for module in list(owners.values()):
                for name, value in vars(module).items():
                    if isinstance(value, type) and value.__module__ == module.__name__:
                        owners[f"{module.__name__}.{name}"] = value
            return {
                f"{path}.{name}": (value, repr(value) if name in ("backends", "__path__") else "")
                for path, owner in owners.items()
                for name, value in list(vars(owner).items())
                if not isinstance(value, type(sys)) and name != "__abstractmethods__"
            }

        before = attributes()
        import foothill
        foothill.enable()
        ours = [name for name in sys.modules if name.startswith("foothill.triton.")]
        assert sorted(ours) == ["foothill.triton.driver", "foothill.triton.patches"], ours

        from foothill.triton import self_check, versions
        from foothill._compat import patches
        versions.launcher(), self_check.run()
        changed = {
            name
            for name, (value, text) in attributes().items()
            if name.rpartition(".")[0] + ".__doc__" in before
            and (name not in before or before[name][0] is not value or before[name][1] != text)
        }
        declared = {t for p in patches.declared() for t in p.targets if t.startswith("triton.")}
        # The table of backends has further names.
        changed = {n for n in changed if n in declared or not n.endswith(".backends")}
        assert changed == declared, changed ^ declared
        """,
        options=None,
    )


def test_the_device_does_not_import_triton(python):
    python("import sys, torch; torch.ones(1).npu(); assert 'triton' not in sys.modules")


def test_inductor_still_writes_cpp():
    from torch._inductor.utils import run_and_get_code

    for device in ("cpu", "npu"):
        x = torch.randn(8).to(device)
        result, (code,) = run_and_get_code(torch.compile(lambda x: (x + 1).relu()), x)
        assert "cpp_fused" in code and "triton" not in code.replace(str(Path.cwd()), "")
        assert torch.equal(result, (x + 1).relu())


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_a_launch_in_a_compiled_function(backend):
    def function(x):
        out = torch.empty_like(x)
        fill[(2,)](out, 8, 3, block=4)
        return out * x

    torch.compiler.reset()
    x = torch.randn(8).npu()
    assert torch.equal(torch.compile(function, backend=backend)(x), 3 * x)
