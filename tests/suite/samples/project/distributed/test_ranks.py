import torch
import torch.distributed as dist


def rank_main(rank, store):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", f"file://{store}", world_size=2, rank=rank)
    total = torch.full((2,), rank + 1.0, device="cuda")
    dist.all_reduce(total)
    assert (dist.get_backend(), total.device.index, total.tolist()) == ("hccl", rank, [3, 3])
    dist.destroy_process_group()


def test_all_reduce(tmp_path):
    assert torch.cuda.device_count() == 4
    torch.multiprocessing.spawn(rank_main, (tmp_path / "store",), nprocs=2)
