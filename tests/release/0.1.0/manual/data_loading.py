import torch
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    dataset = TensorDataset(torch.randn(64, 8))
    loader = DataLoader(dataset, 16, num_workers=2, pin_memory=True, persistent_workers=True)
    for (batch,) in loader:
        print(batch.to("npu", non_blocking=True).sum())
