#include "distributed/fingerprint.h"

#include "distributed/message.h"

namespace foothill::distributed {

std::string Fingerprint::encode() const {
  Writer writer;
  writer.text(name).text(place).text(reduce_op).number(root).number(dry_verdict);
  writer.text(callers).number(machine).number(card).text(payload);
  for (const std::vector<TypedCount>* list : {&operands, &reduced, &sent, &received}) {
    writer.number(static_cast<std::int64_t>(list->size()));
    for (const TypedCount& typed_count : *list) {
      writer.number(static_cast<std::int64_t>(typed_count.type))
          .number(typed_count.count)
          .number(typed_count.peer);
    }
  }
  return writer.bytes();
}

Fingerprint Fingerprint::decode(std::string_view bytes) {
  Reader reader(bytes);
  Fingerprint call;
  call.name = reader.text();
  call.place = reader.text();
  call.reduce_op = reader.text();
  call.root = static_cast<int>(reader.number());
  call.dry_verdict = reader.number();
  call.callers = reader.text();
  call.machine = reader.number();
  call.card = reader.number();
  call.payload = reader.text();
  for (std::vector<TypedCount>* list :
       {&call.operands, &call.reduced, &call.sent, &call.received}) {
    for (std::int64_t left = reader.number(); left > 0; --left) {
      list->push_back({.type = static_cast<c10::ScalarType>(reader.number()),
                       .count = reader.number(),
                       .peer = static_cast<int>(reader.number())});
    }
  }
  return call;
}

}  // namespace foothill::distributed
