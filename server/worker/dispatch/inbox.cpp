#include "server/worker/dispatch/inbox.hpp"

#include "proto/base/text.hpp"

namespace rgpu::worker {

void Inbox::fetch() {
  if (std::exchange(shared_, false)) frame_ = std::make_shared<Buffer>();
  Channel& channel = worker_.link.commands();
  const Stopwatch::OnLink on_link(worker_.link.stopwatch(), Stopwatch::kAwaitsWork);
  const FrameHeader frame = channel.receive(*frame_);
  if (frame.type == FrameType::kPackedCommands) {
    std::swap(packed_, *frame_);
    frame_->clear();
    packer_.unpack(packed_.bytes(), *frame_);
  } else if (frame.type != FrameType::kCommands) {
    throw ProtocolError(text("a frame of type ", frame.type, " came among the commands"));
  }
  ++tally().frames;

  Reader commands(frame_->bytes());
  CommandHeader last;
  do {
    last = commands.get<CommandHeader>();
    if (last.size < sizeof last || last.size > kMaxCommand) {
      throw ProtocolError(text("a command claims a length of ", last.size, " bytes"));
    }
    commands.take(last.size - sizeof last);
  } while (!commands.done());

  if (frame.bulk_size != 0) {
    const bool known = worker_.handles.find(last.context, Kind::kContext) != nullptr;
    bulk_ = worker_.staging.take(known ? last.context : 0, frame.bulk_size);
    channel.receive_bulk(bulk_.bytes());
  }
  rest_ = Reader(frame_->bytes());
}

Command Inbox::pop() {
  Command command;
  command.header = rest_.get<CommandHeader>();
  command.serial = ++serial_;
  command.arguments = rest_.take(command.header.size - sizeof command.header);
  if (rest_.done()) command.bulk = std::move(bulk_);
  return command;
}

}  // namespace rgpu::worker
