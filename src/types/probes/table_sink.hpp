#pragma once

#include "files/formats/csv_writer.hpp"
#include "model/sink.hpp"

namespace gsyn {

/// Streams a .csv file whose rows start with the step, the time, the batch element and, if it follows them, the sample.
class TableSink final : public Sink {
 public:
  /// Adds the rows of a frame, each by `start_row` and then its own columns.
  using Append = std::function<void(const Frame&, TableSink&)>;

  TableSink(const CreateFile& create, std::string file, double dt, bool follows_samples,
            const std::vector<std::string>& columns, Append append)
      : file_(std::move(file)),
        dt_(dt),
        writer_(create(file_), header(follows_samples, columns)),
        append_(std::move(append)) {}

  CsvWriter& start_row(const Frame& frame, Index element) {
    ++rows_;
    writer_.add(frame.step);
    writer_.add(static_cast<double>(frame.step) * dt_);
    writer_.add(element);
    if (!frame.samples.empty()) writer_.add(frame.samples[element]);
    return writer_;
  }

  void consume(const Frame& frame) override { append_(frame, *this); }
  void flush() override { writer_.flush(); }
  std::vector<Index*> counts() override { return {&rows_}; }

  ProbeResult finish() override {
    writer_.close();
    return {file_ + ", " + std::to_string(rows_) + (rows_ == 1 ? " row" : " rows"), {{"rows", rows_}}};
  }

 private:
  static std::vector<std::string> header(bool follows_samples, const std::vector<std::string>& columns) {
    std::vector<std::string> all{"step", "time", "batch"};
    if (follows_samples) all.emplace_back("sample");
    all.insert(all.end(), columns.begin(), columns.end());
    return all;
  }

  std::string file_;
  double dt_;
  CsvWriter writer_;
  Append append_;
  Index rows_ = 0;
};

}  // namespace gsyn
