#pragma once

#include <halfstep/io/record_shard.hpp>

// TensorBoard's event files are TFRecords of tensorflow.Event.
namespace halfstep::detail {

class EventWriter {
 public:
  /// `time` is in seconds since 1970.
  EventWriter(double time, std::int64_t step) {
    protozero::pbf_writer(event_).add_double(1, time);
    protozero::pbf_writer(event_).add_int64(2, step);
  }

  /// What a file starts with. Its SessionLog.START makes TensorBoard drop what earlier files say from `first_step` on.
  static std::string header(double time, std::int64_t first_step) {
    EventWriter version(time, 0), start(time, first_step);
    protozero::pbf_writer(version.event_).add_string(3, "brain.Event:2");
    std::string session, records;
    protozero::pbf_writer(session).add_enum(1, 1);
    protozero::pbf_writer(start.event_).add_message(7, session);
    append_record(records, version.event_), append_record(records, start.event_);
    return records;
  }

  void add_scalar(const std::string& tag, double value) {
    protozero::pbf_writer summary(summary_), entry(summary, 1);
    entry.add_string(1, tag);
    entry.add_float(2, static_cast<float>(value));
  }

  void append_to(std::string& records) {
    protozero::pbf_writer(event_).add_message(5, summary_);
    append_record(records, event_);
  }

 private:
  std::string event_, summary_;
};

}  // namespace halfstep::detail
