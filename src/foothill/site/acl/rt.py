from foothill._base.stand_ins import not_implemented

memcpy = not_implemented("acl.rt.memcpy")
