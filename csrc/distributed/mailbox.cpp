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

Mailbox::Mailbox(Wire& wire, Handler handler) : wire_(wire), handler_(std::move(handler)) {
  for (int peer = 0; peer < wire.size(); ++peer) {
    if (peer != wire.rank()) {
      listeners_.emplace_back([this, peer] {
        try {
          listen(peer);
        } catch (const std::exception&) {
          handler_(peer, std::nullopt);
        }
      });
    }
  }
}

void Mailbox::post(int peer, std::string_view message, Letters& letters) {
  Letter& letter =
      letters.emplace_back(Letter{.bytes = Writer().text(message).bytes(), .tickets = {}});
  letter.bytes.resize(std::max(letter.bytes.size(), kFrameSize));
  const std::span<std::byte> bytes = bytes_of(letter.bytes);
  const std::scoped_lock lock(posting_);
  try {
    letter.tickets.push_back(wire_.send(peer, Wire::Tag::kFrame, bytes.first(kFrameSize)));
    if (bytes.size() > kFrameSize) {
      letter.tickets.push_back(wire_.send(peer, Wire::Tag::kOverflow, bytes.subspan(kFrameSize)));
    }
  } catch (const std::exception&) {
    return;
  }
}

void Mailbox::flush(const Letters& letters, Timeout timeout) {
  for (const Letter& letter : letters) {
    try {
      for (const Wire::Ticket& ticket : letter.tickets) {
        wire_.await(ticket, timeout);
      }
    } catch (const std::exception&) {
      continue;
    }
  }
}

void Mailbox::listen(int peer) {
  std::string frame(kFrameSize, '\0');
  Wire::Ticket next = wire_.receive(peer, Wire::Tag::kFrame, bytes_of(frame));
  while (next) {
    wire_.await(next, kForever);
    std::string letter = frame;
    letter.resize(kLengthSize + Reader(frame).number());
    if (letter.size() > kFrameSize) {
      wire_.await(wire_.receive(peer, Wire::Tag::kOverflow, bytes_of(letter).subspan(kFrameSize)),
                  kForever);
    }
    // Posting a receive writes to the peer. If that came after the handler, the peer might have
    // finished and left by then, and the failed write would drop data that is still unread.
    try {
      next = wire_.receive(peer, Wire::Tag::kFrame, bytes_of(frame));
    } catch (const std::exception&) {
      next.reset();
    }
    handler_(peer, std::string_view(letter).substr(kLengthSize));
  }
  handler_(peer, std::nullopt);
}

}  // namespace foothill::distributed
