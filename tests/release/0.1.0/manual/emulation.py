import torch

x = torch.linspace(-3, 3, 9)
assert x.npu().double().dtype == torch.float32
on_card = torch.nn.functional.gelu(x.npu()).cpu()
assert torch.equal(on_card, torch.nn.functional.gelu(x, approximate="tanh"))
