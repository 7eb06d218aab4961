#pragma once

// Note [PyTorch versions]
// One tree builds against every supported PyTorch. This folder gives the other layers the newest
// interfaces on all of them: PyTorch's own where it has them, and stand-ins where it does not.
// PyTorch never calls a stand-in, so its part of `torch.accelerator` is absent on that version,
// while `torch.npu` reaches it through the bindings. Only this folder may ask for the version.

#include <torch/version.h>

/// Whether the build is against PyTorch 2.`minor` or a later one.
#define FOOTHILL_TORCH_SINCE(minor) (TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= (minor))

static_assert(FOOTHILL_TORCH_SINCE(7), "Foothill needs torch 2.7.1 or later");
