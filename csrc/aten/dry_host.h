#pragma once

namespace foothill::aten {

/// For a dry run. Most scripts build their model on the host and then move it, which would fill the
/// host's memory first. From now on a large parameter on the host is not initialised or loaded, and
/// holds stand-ins. Other tensors of the host's are computed as ever. See Note [The dry run].
void leave_host_parameters_blank();

}  // namespace foothill::aten
