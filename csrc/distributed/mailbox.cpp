#include "distributed/mailbox.h"

#include <algorithm>
#include <utility>

#include "distributed/message.h"

namespace foothill::distributed {
namespace {

/// gloo must know a message's length beforehand. So each starts with a frame of this size, which
/// holds its length and as much of it as fits.
constexpr std::size_t kFrameSize = 1024;
constexpr std::size_t kLengthSize = sizeof(std::int64_t);

std::span<std::byte> bytes_of(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

}  // namespace

Mailbox::Mailbox(Transport& transport, Handler handler)
    : transport_(transport), handler_(std::move(handler)) {
  for (int peer = 0; peer < transport.size(); ++peer) {
    if (peer != transport.rank()) {
      listeners_.emplace_back([this, peer] {
        try {
          listen(peer);
        } catch (const std::exception&) {
          handler_(peer, std::nullopt);
        }
        transport_.abort_waits_for(peer);
      });
    }
  }
}

void Mailbox::post(int peer, std::string_view message, Outbox& outbox) {
  OutgoingMessage& outgoing =
      outbox.emplace_back(OutgoingMessage{.bytes = Writer().text(message).bytes(), .handles = {}});
  outgoing.bytes.resize(std::max(outgoing.bytes.size(), kFrameSize));
  const std::span<std::byte> bytes = bytes_of(outgoing.bytes);
  const std::scoped_lock lock(posting_);
  try {
    outgoing.handles.push_back(
        transport_.send(peer, Transport::Tag::kFrame, bytes.first(kFrameSize)));
    if (bytes.size() > kFrameSize) {
      outgoing.handles.push_back(
          transport_.send(peer, Transport::Tag::kOverflow, bytes.subspan(kFrameSize)));
    }
  } catch (const std::exception&) {
    return;
  }
}

void Mailbox::flush(const Outbox& outbox, Timeout timeout) {
  for (const OutgoingMessage& outgoing : outbox) {
    try {
      for (const Transport::Handle& handle : outgoing.handles) {
        transport_.await(handle, timeout);
      }
    } catch (const std::exception&) {
      continue;
    }
  }
}

void Mailbox::listen(int peer) {
  std::string frame(kFrameSize, '\0');
  Transport::Handle next = transport_.receive(peer, Transport::Tag::kFrame, bytes_of(frame));
  while (next.work) {
    transport_.await(next, kForever);
    std::string incoming = frame;
    incoming.resize(kLengthSize + Reader(frame).number());
    if (incoming.size() > kFrameSize) {
      transport_.await(transport_.receive(peer, Transport::Tag::kOverflow,
                                          bytes_of(incoming).subspan(kFrameSize)),
                       kForever);
    }
    // Posting a receive writes to the peer. If that came after the handler, the peer might have
    // finished and left by then, and the failed write would drop data that is still unread.
    try {
      next = transport_.receive(peer, Transport::Tag::kFrame, bytes_of(frame));
    } catch (const std::exception&) {
      next.work.reset();
    }
    handler_(peer, std::string_view(incoming).substr(kLengthSize));
  }
  handler_(peer, std::nullopt);
}

}  // namespace foothill::distributed
