"""What an op tells the race checker that it writes, against the bytes that really change.

An argument counts as declared if the op races with a read of it on another stream.
"""

import collections
import itertools
import warnings

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from foothill import RaceError

# These write only for some values, which the checker does not look at. A kernel on a card may well
# store what it read.
DEPEND_ON_VALUES = {"aten::_amp_foreach_non_finite_check_and_unscale_", "aten::embedding_renorm_"}


def bytes_of(tensor):
    return (
        tensor.cpu()
        .resolve_conj()
        .resolve_neg()
        .flatten()
        .clone(memory_format=torch.contiguous_format)
        .view(torch.uint8)
    )


class Measuring(TorchDispatchMode):
    """Groups calls by their op, their flags, and which optional arguments they were given."""

    def __init__(self):
        super().__init__()
        self.reader = torch.npu.Stream()
        self.declared, self.changed = set(), set()
        self.calls = collections.Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, formals = kwargs or {}, op._schema.arguments
        given = {formal.name: value for formal, value in zip(formals, args, strict=False)} | kwargs
        flags = tuple(
            (name, value) if isinstance(value, bool) else name
            for name, value in given.items()
            if isinstance(value, bool | torch.Tensor)
        )
        self.calls[op, flags] += 1
        if op.is_view or torch.Tag.inplace_view in op.tags or self.calls[op, flags] > 20:
            return op(*args, **kwargs)
        tensors = {
            name: [
                t
                for t in tree_leaves(value)
                if isinstance(t, torch.Tensor) and t.is_npu and t.numel()
            ]
            for name, value in given.items()
        }
        storages = collections.Counter(
            storage for each in tensors.values() for storage in {t.untyped_storage() for t in each}
        )
        # What an op is called for, it writes, even if the values stay the same.
        targets = {
            each.name for each in formals if each.is_out or (each is formals[0] and each.is_write)
        }
        probed = {
            name: each[0]
            for name, each in tensors.items()
            if each and name not in targets and storages[each[0].untyped_storage()] == 1
        }
        for name, tensor in probed.items():
            if self.races_with_a_read(op, args, kwargs, tensor):
                self.declared.add((op, flags, name))
        before = {name: bytes_of(tensor) for name, tensor in probed.items()}
        result = op(*args, **kwargs)
        self.changed |= {
            (op, flags, name)
            for name, tensor in probed.items()
            if not torch.equal(before[name], bytes_of(tensor))
        }
        return result

    def races_with_a_read(self, op, args, kwargs, tensor):
        """Leaves every argument as it was."""
        saved = [(t, t.clone()) for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        torch.npu.synchronize()
        with self.reader:
            tensor.clone()
        try:
            op(*args, **kwargs)
        except RaceError:
            return True
        finally:
            torch.npu.synchronize()
            for argument, old in saved:
                if argument.shape == old.shape and not torch.equal(
                    bytes_of(argument), bytes_of(old)
                ):
                    argument.copy_(old)
        return False

    def check(self):
        def names(entries):
            kept = [each for each in entries if each[0]._schema.name not in DEPEND_ON_VALUES]
            return "\n".join(sorted(f"{op}: {name}, given {flags}" for op, flags, name in kept))

        assert names(self.changed - self.declared) == "", "races would be missed"
        assert names(self.declared - self.changed) == "", "these give false alarms"
        return {(op._schema.name, name) for op, _, name in self.declared}


def backward(result):
    outputs = [t for t in tree_leaves(result) if isinstance(t, torch.Tensor) and t.requires_grad]
    if outputs:
        torch.autograd.backward(outputs, [torch.rand_like(each) for each in outputs])


def op_calls(wanted):
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        dtypes = info.supported_dtypes("cpu")
        dtype = next((each for each in (torch.float32, torch.int64) if each in dtypes), None)
        if (
            dtype
            and wanted(info.name)
            and not info.name.startswith(("sparse", "jiterator", "to_sparse"))
        ):
            grads = info.supports_autograd and dtype.is_floating_point
            for sample in itertools.islice(
                info.sample_inputs("npu", dtype, requires_grad=grads), 20
            ):
                yield lambda s=sample, op=info: backward(op(s.input, *s.args, **s.kwargs))


def module_calls(wanted):
    from torch.testing._internal.common_modules import module_db

    for info, training in itertools.product(module_db, (False, True)):
        if wanted(info.name):
            for sample in info.module_inputs_func(info, "npu", torch.float32, True, training)[:8]:
                made, given = sample.constructor_input, sample.forward_input
                module = (
                    info.module_cls(*made.args, **made.kwargs)
                    .to("npu", torch.float32)
                    .train(training)
                )
                yield lambda m=module, given=given: backward(m(*given.args, **given.kwargs))


def optimizer_calls(wanted):
    from torch.testing._internal.common_optimizers import optim_db

    def train(info, options, scaled):
        weight = torch.nn.Parameter(torch.rand(3, 4, device="npu"))
        optimizer = info.optim_cls([weight], **options)
        scaler = torch.amp.GradScaler("npu", enabled=scaled, growth_interval=2)
        for _ in range(3):
            scaler.scale(weight.square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()

    for info in optim_db:
        if wanted(info.name) and not (
            info.step_requires_closure or info.only_supports_sparse_grads
        ):
            kinds = [
                {},
                *({kind: True} for kind in info.supported_impls if kind != "differentiable"),
            ]
            for sample, kind, scaled in itertools.product(
                info.optim_inputs_func("cpu"), kinds, (False, True)
            ):
                yield lambda i=info, o=sample.kwargs | kind, s=scaled: train(i, o, s)


def measure(calls):
    measuring, ran, failed = Measuring(), 0, collections.Counter()
    for call in calls:
        with warnings.catch_warnings(), measuring:
            warnings.simplefilter("ignore")
            try:
                call()
                ran += 1
            except (RuntimeError, TypeError) as error:  # Such as a sample with a sparse tensor.
                failed[str(error)[:80]] += 1
    assert failed.total() <= ran / 50, failed
    return measuring.check()


def test_ops_whose_writes_depend_on_an_argument():
    def wanted(name):
        return name in ("Adam", "SGD", "Adagrad") or "batch_norm" in name or "rrelu" in name

    written = measure(itertools.chain(op_calls(wanted), optimizer_calls(wanted)))
    assert written >= {
        ("aten::native_batch_norm", "running_mean"),
        ("aten::rrelu_with_noise", "noise"),
        ("aten::_fused_adam_", "grads"),
    }


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("calls", [op_calls, module_calls, optimizer_calls])
def test_all_of_pytorchs_samples(calls):
    assert measure(calls(lambda name: True))
