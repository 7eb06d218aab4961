#pragma once

namespace foothill::distributed {

/// Gives DistributedDataParallel's statistics a clock for npu, the host's. Without one, every rank
/// warns that it has none.
void register_ddp_timer();

}  // namespace foothill::distributed
