"""Rows for the ops of object detection."""

import math

import torch
import torch.nn.functional as F
import torch_npu as npu
from formula_cases import FLOAT32, area, boxes, diou, matched_boxes, shared_and_hull
from fused_rows import Case, normal, without_gradients

STATISTICS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
MEANS, DEVIATIONS = torch.tensor(STATISTICS, dtype=torch.float64).chunk(2)


def ciou(found, truth):
    shared, _ = shared_and_hull(found, truth)
    overlap = shared / (area(found) + area(truth) - shared)
    first, second = (torch.atan2(box[2] - box[0], box[3] - box[1]) for box in (found, truth))
    unlike = 4 / math.pi**2 * (first - second) ** 2
    return diou(found, truth) - unlike * (unlike / (1 - overlap + unlike)).detach()


def deltas(anchor, truth, pixel):
    """Of boxes whose corners run along the first axis."""
    size = anchor[2:4] - anchor[:2] + pixel
    shift = (truth[:2] + truth[2:4] - anchor[:2] - anchor[2:4]) / 2 / size
    return torch.cat([shift, (truth[2:4] - truth[:2] + pixel).log() - size.log()])


def encoded(anchor, truth):
    return (deltas(anchor.T, truth.T, 1).T - MEANS) / DEVIATIONS


def rotated(n):
    return torch.cat([boxes(n), 40 * normal(n, 1).tanh()], 1).T[None]


def encoded_rotated(anchor, truth, weight):
    turn = truth[0, 4:].deg2rad().tan() - anchor[0, 4:].deg2rad().tan()
    return (torch.cat([deltas(anchor[0], truth[0], 0), turn]) * weight[:, None])[None]


def quarter_turned(n):
    """Boxes that stay upright, so that their overlap is plain."""
    return torch.cat([boxes(n), 90.0 * torch.randint(-2, 3, (n, 1))], 1)[None]


def upright_overlaps(first, second, over_union=False):
    def corners(box):
        size = torch.where(box[4] % 180 == 0, box[2:4], box[2:4].flip(0))
        return torch.cat([box[:2] - size / 2, box[:2] + size / 2])

    first, second = corners(first[0].T[:, :, None]), corners(second[0].T[:, None])
    shared, _ = shared_and_hull(first, second)
    return (shared / (area(first) + area(second) - shared) if over_union else shared)[None]


def regions(n):
    return torch.cat([torch.randint(2, (n, 1)), boxes(n) + torch.rand(n, 4)], 1).float()


def aligned(images, rois):
    """Two samples a bin along each axis, by `grid_sample`."""
    steps = (torch.arange(6, dtype=torch.float64) + 0.5) / 6
    pooled = [images.new_zeros(0, 2, 3, 3)]
    for image, left, top, right, bottom in rois.detach():
        x, y = left + (right - left) * steps, top + (bottom - top) * steps
        grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None] / 8 - 1
        samples = F.grid_sample(images[int(image), None], grid, "bilinear", "border", False)
        pooled.append(F.avg_pool2d(samples, 2))
    return torch.cat(pooled)


CASES = {
    "ciou": Case(
        lambda *pair: npu.npu_ciou(*pair, is_cross=False), ciou, matched_boxes, dtypes=FLOAT32
    ),
    "bounding_box_encode": without_gradients(
        lambda *pair: npu.npu_bounding_box_encode(*pair, *STATISTICS),
        encoded,
        lambda n: [boxes(n), boxes(n)],
        FLOAT32,
    ),
    "bounding_box_decode": without_gradients(
        lambda anchor, truth: npu.npu_bounding_box_decode(
            anchor,
            npu.npu_bounding_box_encode(anchor, truth, *STATISTICS),
            *(*STATISTICS, [10, 12], 0.01),
        ),
        lambda _, truth: truth.minimum(torch.tensor([11, 9, 11, 9])),
        lambda n: [boxes(n), boxes(n)],
        FLOAT32,
    ),
    "rotated_box_encode": without_gradients(
        npu.npu_rotated_box_encode,
        encoded_rotated,
        lambda n: [rotated(n), rotated(n), normal(5).abs() + 1],
        FLOAT32,
    ),
    "rotated_box_decode": without_gradients(
        lambda anchor, truth, weight: npu.npu_rotated_box_decode(
            anchor, npu.npu_rotated_box_encode(anchor, truth, weight), weight
        ),
        lambda _, truth, weight: truth,
        lambda n: [rotated(n), rotated(n), normal(5).abs() + 1],
        FLOAT32,
    ),
    "rotated_overlaps": without_gradients(
        npu.npu_rotated_overlaps,
        upright_overlaps,
        lambda n: [quarter_turned(n), quarter_turned(3)],
        FLOAT32,
    ),
    "rotated_overlaps of an octagon": without_gradients(
        npu.npu_rotated_overlaps,
        lambda first, _: torch.full((1, first.size(1), 1), 8 * (2**0.5 - 1), dtype=torch.float64),
        lambda n: [
            torch.tensor([1.0, 1, 2, 2, angle], dtype=torch.float64).repeat(1, count, 1)
            for angle, count in [(10, n), (55, 1)]
        ],
        FLOAT32,
    ),
    "rotated_iou": without_gradients(
        npu.npu_rotated_iou,
        lambda *pair: upright_overlaps(*pair, over_union=True),
        lambda n: [quarter_turned(n), quarter_turned(3)],
        FLOAT32,
    ),
    "roi_align": Case(
        lambda images, rois: npu.npu_roi_align(images, rois, 0.5, 3, 3, 2, 2),
        aligned,
        lambda n: [normal(2, 2, 8, 8), regions(n)],
    ),
}
