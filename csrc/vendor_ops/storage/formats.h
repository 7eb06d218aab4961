#pragma once

namespace foothill::vendor_ops {

/// `torch.npu.config.allow_internal_format`: whether a cast may give one of the card's own formats.
bool allows_internal_format() noexcept;
void allow_internal_format(bool allowed) noexcept;

}  // namespace foothill::vendor_ops
