#pragma once

#include "vendor_ops/framework/definition.h"

/// From the flat lists of tensors that a definition's functions give, to the results of its schema.
namespace foothill::vendor_ops {

Shapes infer_shapes(const Definition& definition, const Arguments& args);

Tensors meta_tensors(const Shapes& shapes);

/// Reshapes and casts computed tensors. Each ends alone in a storage of its own size, which lets an
/// executor move it to the device without a copy.
Tensors fit_to_shapes(Tensors tensors, const Shapes& shapes);

/// Groups the tensors into the schema's tensors and lists, and adds the other results.
Stack pack_results(const Definition& definition, const Arguments& args, Tensors tensors,
                   bool on_device);

}  // namespace foothill::vendor_ops
