#include "distributed/call.h"

#include "distributed/message.h"

namespace foothill::distributed {

std::string Call::encode() const {
  Writer writer;
  writer.text(name).text(place).text(reduce_op).number(root);
  for (const std::vector<Amount>* list : {&operands, &reduced, &sent, &received}) {
    writer.number(static_cast<std::int64_t>(list->size()));
    for (const Amount& amount : *list) {
      writer.number(static_cast<std::int64_t>(amount.type))
          .number(amount.count)
          .number(amount.peer);
    }
  }
  return writer.bytes();
}

Call Call::decode(std::string_view bytes) {
  Reader reader(bytes);
  Call call;
  call.name = reader.text();
  call.place = reader.text();
  call.reduce_op = reader.text();
  call.root = static_cast<int>(reader.number());
  for (std::vector<Amount>* list : {&call.operands, &call.reduced, &call.sent, &call.received}) {
    for (std::int64_t left = reader.number(); left > 0; --left) {
      list->push_back({.type = static_cast<c10::ScalarType>(reader.number()),
                       .count = reader.number(),
                       .peer = static_cast<int>(reader.number())});
    }
  }
  return call;
}

}  // namespace foothill::distributed
